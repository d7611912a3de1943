package transport

import (
	"os"
	"unsafe"
)

// pages is a file and its mapping, from which large bodies can go to a socket with no copy.
//
// The kernel then reads a body when it sends it, which may be after its socket is closed.
// So once a link has sent any in this way, only [Mesh.Drop] gives back the bodies that are
// not acknowledged: a node that was merely out of reach could get them with new contents.
type pages struct {
	file    *os.File
	mapping []byte
}

// SendFrom says that mapping is the whole of file, and that lent bodies may lie in it. It
// must come before [Mesh.Start].
func (m *Mesh) SendFrom(file *os.File, mapping []byte) { m.pages = pages{file, mapping} }

// offsetOf returns where body lies in the file, or -1.
func (p pages) offsetOf(body []byte) int64 {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(body))) - uintptr(unsafe.Pointer(unsafe.SliceData(p.mapping)))
	if offset >= uintptr(len(p.mapping)) {
		return -1
	}
	return int64(offset)
}
