package shm

// An Op is an operation. Its comment names the fields of [Call] that it uses.
type Op uint8

// Operations on any object.
const (
	// OpCreate makes an object from the Spec in A and the limit in B, and sets
	// Object. Data is the first value of a cell, or the items of a batch.
	OpCreate Op = iota
	// OpFree destroys the object and all that it holds.
	OpFree
	// OpUnbind lets a Bound object outlive its maker.
	OpUnbind
	opBury

	// OpPut sends Data, waiting while the channel holds its limit of messages.
	// N is the message's number, counted from 1. If M is not 0, the channel is a
	// Rendezvous and M locates the message for OpWithdraw.
	OpPut
	// OpGet takes the oldest message into Out.
	OpGet
	// OpGetMany takes from 1 to A messages into Out and Ends.
	OpGetMany
	// OpClose stops further messages. Those already sent can still be taken.
	OpClose
	// OpAwaitTaken waits until message number A has been taken.
	OpAwaitTaken
	// OpWithdraw takes back message number A, located by B. N is 0 if it has
	// already been taken.
	OpWithdraw
	// OpReceipt sets N to the first eight bytes of the last message that the
	// Owner in A took, or 0, and forgets that owner.
	OpReceipt

	// OpNext sends Data as a result, if there is any, and then claims the batch's
	// next item; A holds its Next flags. N is the item's index plus 1, or 0 for
	// none, Out is the item, M is how many are left, and Key is the batch's
	// heading. Out and Key are shared memory, and good only while the batch exists.
	OpNext
	// OpCollect is OpGetMany for a batch's results. It waits until they are due;
	// once B has been 1, every result is due at once.
	OpCollect
	// OpLastClaim sets N to 1 plus the index of the last item that the Owner in A
	// claimed, or 0.
	OpLastClaim

	// OpLock takes a lock.
	OpLock
	// OpRecover takes a lock even if its holder died.
	OpRecover
	// OpUnlock releases a lock, or a cell that OpBeginUpdate took.
	OpUnlock

	// OpLoad copies a cell's value into Out.
	OpLoad
	// OpView is OpLoad for a cell that no longer changes. Out may be shared
	// memory, and is good only while the cell exists.
	OpView
	// OpStore replaces a cell's value with Data, once no update is under way.
	OpStore
	// OpBeginUpdate locks a cell against other writers, and copies its value
	// into Out.
	OpBeginUpdate
	// OpEndUpdate replaces the value with Data, and unlocks the cell.
	OpEndUpdate
	// OpNote sets a cell's two notes to A, which is not 0, and B.
	OpNote
	// OpAwaitNote waits until a cell has notes or has concluded, and sets N and M
	// to the notes.
	OpAwaitNote
	// OpConclude gives a cell its last word, Data.
	OpConclude
	// OpAwaitConclusion waits for a cell's last word and copies it into Out.
	OpAwaitConclusion

	opCount
)

// An operation is how an Op is attempted.
type operation struct {
	kinds uint32 // those that it applies to
	// before runs ahead of the latch, for work that takes long.
	before func(n *Node, c *Call, o object) error
	// run holds the object's latch, or its sending latch if sends is set.
	run   func(n *Node, c *Call, o object) error
	sends bool
	// whole replaces all of the above.
	whole func(n *Node, c *Call) error
	// ready is a cheap guess, without the latch, for a call that spins.
	ready func(n *Node, c *Call, o object) bool
	// linesUp says that all calls of this Op on one object wait for the same thing.
	linesUp bool
}

var ops [opCount]operation

func of(kinds ...Kind) (set uint32) {
	for _, k := range kinds {
		set |= 1 << k
	}
	return set
}

func init() {
	all, channels, cell := ^uint32(1), of(KindChannel, KindBatch), of(KindCell)
	ops = [opCount]operation{
		OpCreate: {whole: create},
		OpFree:   {whole: free},
		OpUnbind: {kinds: all, run: unbind},
		opBury:   {kinds: all, run: bury},

		OpPut:        {kinds: channels, before: stageMessage, run: put, sends: true, ready: hasRoom, linesUp: true},
		OpGet:        {kinds: channels, run: get, ready: hasMessage, linesUp: true},
		OpGetMany:    {kinds: channels, run: getMany, ready: hasMessage, linesUp: true},
		OpClose:      {kinds: channels, run: closeChannel, sends: true},
		OpAwaitTaken: {kinds: channels, run: awaitTaken, ready: wasTaken},
		OpWithdraw:   {kinds: channels, run: withdraw},
		OpReceipt:    {kinds: channels, run: receipt},

		OpNext:      {kinds: of(KindBatch), before: stageResult, run: next, sends: true},
		OpCollect:   {kinds: of(KindBatch), run: collect, ready: isDue},
		OpLastClaim: {kinds: of(KindBatch), run: lastClaim, sends: true},

		OpLock:    {kinds: of(KindLock), run: lock, ready: isFree, linesUp: true},
		OpRecover: {kinds: of(KindLock), run: recoverLock, ready: isFree, linesUp: true},
		OpUnlock:  {kinds: of(KindLock, KindCell), run: unlock},

		OpLoad:            {kinds: cell, run: load},
		OpView:            {kinds: cell, run: view},
		OpStore:           {kinds: cell, before: stageValue, run: store, ready: isFree, linesUp: true},
		OpBeginUpdate:     {kinds: cell, run: beginUpdate, ready: isFree, linesUp: true},
		OpEndUpdate:       {kinds: cell, before: stageValue, run: endUpdate},
		OpNote:            {kinds: cell, run: note},
		OpAwaitNote:       {kinds: cell, run: awaitNote},
		OpConclude:        {kinds: cell, before: stageConclusion, run: conclude},
		OpAwaitConclusion: {kinds: cell, run: awaitConclusion, ready: hasConcluded, linesUp: true},
	}
	kinds = [kindCount]behaviour{
		KindChannel: {prepare: prepareChannel, format: formatChannel, blocks: channelBlocks},
		KindBatch:   {prepare: prepareBatch, format: formatBatch, blocks: channelBlocks},
		KindLock:    {involves: holdsLock, bury: buryLockHolder},
		KindCell:    {prepare: prepareCell, format: formatCell, blocks: cellBlocks, involves: holdsLock, bury: buryUpdater},
	}
}

// looksReady guesses whether another attempt at c would get further.
func (n *Node) looksReady(c *Call) bool {
	if c.contended {
		return uint32(n.load(uint64(c.blocker)-8)) == 0
	}
	ready := ops[c.Op].ready
	return ready == nil || ready(n, c, objectAt(uint64(c.Object.Index)))
}
