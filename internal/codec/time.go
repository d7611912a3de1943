package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"sync"
	"time"
)

// zonedBytes is the fixed part of a zoned time: seconds, nanoseconds, offset,
// and the length of the zone's abbreviation.
const zonedBytes = 8 + 4 + 4 + 1

var errBadTime = errors.New("a time is malformed")

func (b *Buffer) encodeTime(t time.Time) error {
	loc := t.Location()
	if loc == time.UTC {
		b.putTimestamp(uint64(t.Unix()), uint32(t.Nanosecond()))
		return nil
	}
	zone, offset := t.Zone()
	place := loc.String()
	if loc == time.Local {
		place = "Local"
	} else if start, end := t.ZoneBounds(); place == zone && start.IsZero() && end.IsZero() {
		// A fixed zone called CET must not gain the summer time of the real one.
		place = ""
	}
	if len(zone) > math.MaxUint8 || offset != int(int32(offset)) {
		return errors.New("a time's zone has a name of over 255 bytes, or an offset of over 68 years; send it in UTC")
	}
	if err := b.putExtHead(extZonedTime, zonedBytes+len(zone)+len(place)); err != nil {
		return err
	}
	le := binary.LittleEndian
	buf := le.AppendUint64(b.buf, uint64(t.Unix()))
	buf = le.AppendUint32(buf, uint32(t.Nanosecond()))
	buf = le.AppendUint32(buf, uint32(offset))
	b.buf = append(append(append(buf, byte(len(zone))), zone...), place...)
	return nil
}

func (b *Buffer) putTimestamp(sec uint64, nsec uint32) {
	switch {
	case sec>>32 == 0 && nsec == 0:
		b.put(codeFixExt4)
		b.put32(extTimestamp, uint32(sec))
	case sec>>34 == 0:
		b.put(codeFixExt8)
		b.put64(extTimestamp, uint64(nsec)<<34|sec)
	default:
		b.put8(codeExt8, 12)
		b.put32(extTimestamp, nsec)
		b.buf = binary.BigEndian.AppendUint64(b.buf, sec)
	}
}

func decodeTime(ext byte, body []byte) (time.Time, error) {
	if ext == extZonedTime {
		return decodeZonedTime(body)
	}
	var sec, nsec uint64
	switch be := binary.BigEndian; len(body) {
	case 4:
		sec = uint64(be.Uint32(body))
	case 8:
		word := be.Uint64(body)
		sec, nsec = word&(1<<34-1), word>>34
	case 12:
		sec, nsec = be.Uint64(body[4:]), uint64(be.Uint32(body))
	default:
		return time.Time{}, errBadTime
	}
	if nsec >= 1e9 {
		return time.Time{}, errBadTime
	}
	return time.Unix(int64(sec), int64(nsec)).UTC(), nil
}

func decodeZonedTime(body []byte) (time.Time, error) {
	if len(body) < zonedBytes {
		return time.Time{}, errBadTime
	}
	le := binary.LittleEndian
	sec, nsec, offset := int64(le.Uint64(body)), le.Uint32(body[8:]), int(int32(le.Uint32(body[12:])))
	zoneBytes, names := int(body[16]), body[zonedBytes:]
	if nsec >= 1e9 || zoneBytes > len(names) {
		return time.Time{}, errBadTime
	}
	zone, place := names[:zoneBytes], names[zoneBytes:]

	t := time.Unix(sec, int64(nsec))
	if loc := location(place); loc != nil {
		// This node's rules for the place may differ from the sender's.
		t = t.In(loc)
		if z, o := t.Zone(); z == string(zone) && o == offset {
			return t, nil
		}
	}
	return t.In(time.FixedZone(string(zone), offset)), nil
}

// The names come from the input, so their cache has limits.
const (
	maxLocations     = 2048
	maxLocationBytes = 255
)

var locations struct {
	sync.RWMutex
	byName map[string]*time.Location // nil for a name that cannot be loaded
}

// location returns the location with the given name, or nil if there is none.
func location(place []byte) *time.Location {
	if len(place) == 0 || len(place) > maxLocationBytes {
		return nil
	}
	if string(place) == "Local" {
		return time.Local
	}
	locations.RLock()
	loc, ok := locations.byName[string(place)]
	locations.RUnlock()
	if ok {
		return loc
	}

	name := string(place)
	loc, err := time.LoadLocation(name)
	if err != nil {
		loc = nil
	}
	locations.Lock()
	defer locations.Unlock()
	if locations.byName == nil || len(locations.byName) >= maxLocations {
		locations.byName = make(map[string]*time.Location)
	}
	locations.byName[name] = loc
	return loc
}
