package trace

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

const (
	// jobPID is above every real pid. Those after it stand in for pids that the trace
	// has already, from another node or an earlier process.
	jobPID = 10_000_000

	lifeTID = 1 // each lane's track follows

	// endBytes is room enough for an "E" event.
	endBytes = 128

	// gap keeps a track's spans apart, in a reader that rounds times.
	gap = 5
)

// A timeline is a process in the file. Its times are nanoseconds from the trace's start.
type timeline struct {
	pid     int
	began   int64
	names   []string // quoted
	tracks  []track  // by lane
	dropped uint64
}

type track struct {
	named bool
	open  bool
	free  int64 // when the next span may begin
}

var outcomeNames = [...]string{failed: "error", cancelled: "cancelled", closed: "closed", unfinished: "unfinished", unknown: "unknown"}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // never fails for a string
	return string(quoted)
}

// event begins one, up to its last common field.
func (w *Writer) event(phase byte, pid, tid int, at int64) {
	w.latest = max(w.latest, at)
	w.out = append(append(w.out, ",\n{\"ph\":\""...), phase)
	w.out = strconv.AppendInt(append(w.out, `","pid":`...), int64(pid), 10)
	w.out = strconv.AppendInt(append(w.out, `,"tid":`...), int64(tid), 10)
	w.out = appendMicroseconds(append(w.out, `,"ts":`...), at)
}

func appendMicroseconds(b []byte, ns int64) []byte {
	b = strconv.AppendInt(b, ns/1000, 10)
	return append(b, '.', byte('0'+ns/100%10), byte('0'+ns/10%10), byte('0'+ns%10))
}

func (w *Writer) printf(format string, args ...any) { w.out = fmt.Appendf(w.out, format, args...) }

func (w *Writer) metadata(pid, tid int, name, key, value string) {
	w.event('M', pid, tid, 0)
	w.printf(`,"cat":"__metadata","name":"%s","args":{"%s":%s}}`, name, key, value)
}

func (w *Writer) nameTrack(pid, tid int, name string) {
	w.metadata(pid, tid, "thread_name", "name", quote(name))
	w.metadata(pid, tid, "thread_sort_index", "sort_index", strconv.Itoa(tid))
}

func (w *Writer) beginJob() {
	w.printf(`{"traceEvents":[`+"\n"+`{"ph":"M","pid":%d,"tid":%d,"ts":0,"cat":"__metadata","name":"process_name","args":{"name":"job"}}`, jobPID, lifeTID)
	w.metadata(jobPID, lifeTID, "process_sort_index", "sort_index", "-1")
	w.nameTrack(jobPID, lifeTID, "job")
}

// appendFooter adds less than footerBytes.
func (w *Writer) appendFooter(complete bool) {
	if w.dropped > 0 {
		w.event('I', jobPID, lifeTID, w.latest)
		w.printf(`,"s":"t","cat":"job","name":"%d events were dropped","args":{}}`, w.dropped)
	}
	w.printf("\n"+`],"displayTimeUnit":"ns","otherData":{"format":"dragonmp-trace","version":%d,"started":"%s","complete":%t,"dropped":%d}}`,
		formatVersion, w.started.UTC().Format(time.RFC3339Nano), complete, w.dropped)
}

func (w *Writer) note(name, reason string) {
	from := len(w.out)
	w.event('I', jobPID, lifeTID, Now()-w.epoch)
	w.printf(`,"s":"t","cat":"job","name":%s,"args":{"reason":%s}}`, quote(shorten(name)), quote(shorten(reason)))
	if !w.admit(from, vital, 0) {
		w.dropped++
	}
}

// beginProcess returns nil if there is no room.
func (w *Writer) beginProcess(node int, s *Start, at int64) *timeline {
	t := &timeline{pid: s.PID, began: max(at, 0), names: []string{`"(too many names)"`}}
	if s.PID <= 0 || w.pids[s.PID] {
		w.lastPID++
		t.pid = w.lastPID
	}
	from := len(w.out)
	w.metadata(t.pid, lifeTID, "process_name", "name", quote(fmt.Sprintf("node %d (%s) pid %d %s", node, s.Host, s.PID, s.Name)))
	w.metadata(t.pid, lifeTID, "process_sort_index", "sort_index", strconv.Itoa(node))
	w.nameTrack(t.pid, lifeTID, "process")
	w.event('B', t.pid, lifeTID, t.began)
	w.printf(`,"cat":"process","name":%s,"args":{"node":%d,"host":%s,"pid":%d,"parent":%d}}`, quote(s.Name), node, quote(s.Host), s.PID, s.ParentPID)
	if !w.admit(from, vital, 1) {
		return nil
	}
	w.pids[t.pid] = true
	return t
}

func (w *Writer) endProcess(t *timeline, at int64, how, reason string) {
	at = max(at, t.began+gap)
	for lane := range t.tracks {
		if t.tracks[lane].open {
			w.endSpan(t, lane, at, unfinished)
		}
	}
	w.reserved -= endBytes
	w.event('E', t.pid, lifeTID, at)
	w.printf(`,"args":{"dropped":%d}}`, t.dropped)
	from := len(w.out)
	w.event('I', t.pid, lifeTID, at+gap)
	w.printf(`,"s":"t","cat":"death","name":%s,"args":{"reason":%s}}`, quote(how), quote(shorten(reason)))
	if !w.admit(from, vital, 0) {
		w.dropped++
	}
}

// countDrops shows when a process lost events. The totals do not depend on it.
func (w *Writer) countDrops(t *timeline, at int64) {
	from := len(w.out)
	w.event('C', t.pid, lifeTID, at)
	w.printf(`,"cat":"dropped","name":"dropped","args":{"events":%d}}`, t.dropped)
	w.admit(from, brief, 0)
}

func trackOf(lane int) int { return lifeTID + 1 + lane }

func trackName(lane int) string {
	switch lane {
	case taskLane:
		return "tasks"
	case taskLane + 1:
		return "waits"
	}
	return fmt.Sprintf("waits #%d", lane)
}

// addSpan moves a span later if it would overlap the one before, as it can when the
// node's offset has changed.
func (w *Writer) addSpan(t *timeline, s span, shift int64) {
	lane := int(s.lane)
	for len(t.tracks) <= lane {
		t.tracks = append(t.tracks, track{free: t.began})
	}
	k := &t.tracks[lane]
	if k.open {
		w.endSpan(t, lane, s.end+shift, s.outcome)
		return
	}
	from, begin, isOpen := len(w.out), max(s.begin+shift, k.free), s.end == 0
	end, ends := begin, int64(1)
	if !k.named {
		w.nameTrack(t.pid, trackOf(lane), trackName(lane))
	}
	if isOpen {
		w.event('B', t.pid, trackOf(lane), begin)
	} else {
		end, ends = max(s.end+shift, begin+1), 0
		w.event('X', t.pid, trackOf(lane), begin)
		w.out = appendMicroseconds(append(w.out, `,"dur":`...), end-begin)
	}
	w.describe(t, s)
	if w.admit(from, s.worth(), ends) {
		*k = track{named: true, open: isOpen, free: end + gap}
	} else if !isOpen { // one that is open comes again when it ends
		t.dropped++
	}
}

func (w *Writer) describe(t *timeline, s span) {
	if int(s.name) >= len(t.names) {
		s.name = 0
	}
	b := append(append(w.out, `,"name":`...), t.names[s.name]...)
	switch {
	case s.lane != taskLane:
		b = strconv.AppendUint(append(b, `,"cat":"wait","args":{"node":`...), s.subject>>32, 10)
		b = strconv.AppendUint(append(b, `,"object":`...), uint64(uint32(s.subject)), 10)
	case int64(s.subject) != NoIndex:
		b = strconv.AppendInt(append(b, `,"cat":"task","args":{"index":`...), int64(s.subject), 10)
	default:
		b = append(b, `,"cat":"task","args":{`...)
	}
	w.out = append(appendOutcome(b, s.outcome), "}}"...)
}

func appendOutcome(args []byte, o outcome) []byte {
	if o == succeeded {
		return args
	}
	if args[len(args)-1] != '{' {
		args = append(args, ',')
	}
	return append(append(append(args, `"outcome":"`...), outcomeNames[o]...), '"')
}

func (w *Writer) endSpan(t *timeline, lane int, at int64, o outcome) {
	k := &t.tracks[lane]
	at = max(at, k.free)
	k.open, k.free = false, at+gap
	w.reserved -= endBytes
	w.event('E', t.pid, trackOf(lane), at)
	w.out = append(appendOutcome(append(w.out, `,"args":{`...), o), "}}"...)
}
