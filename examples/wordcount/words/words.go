// Package words is the ordinary, single-process part of the word count.
package words

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// groupBytes of text make one task: enough that counting them costs much more
// than sending their counts back.
const groupBytes = 8 << 20

// GoSource returns the folder of Go's own source code.
func GoSource() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("finding Go's source tree: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), "src"), nil
}

// Groups lists the regular files under root, in groups of about equal size.
func Groups(root string) ([][]string, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	var groups [][]string
	size := int64(groupBytes)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if size >= groupBytes {
			groups, size = append(groups, nil), 0
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], path)
		size += info.Size()
		return nil
	})
	return groups, err
}

// Count counts the words in some files. A word is a run of letters and their
// accents, in lower case. Files that are not text are skipped.
func Count(ctx context.Context, paths []string) (map[string]int, error) {
	counts := map[string]int{}
	for _, path := range paths {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for word := range strings.FieldsFuncSeq(strings.ToLower(text(data)), isSeparator) {
			counts[word]++
		}
	}
	return counts, nil
}

func isSeparator(r rune) bool {
	return !unicode.IsLetter(r) && (r < utf8.RuneSelf || !unicode.IsMark(r))
}

// text decodes UTF-8, UTF-16 with a byte order mark, or else Latin-1. It returns
// nothing for a binary file.
func text(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	case bytes.IndexByte(data, 0) >= 0:
		return ""
	case utf8.Valid(data):
		return string(data)
	default:
		runes := make([]rune, len(data))
		for i, b := range data {
			runes[i] = rune(b)
		}
		return string(runes)
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

// Merge adds counts to total.
func Merge(total, counts map[string]int) {
	for word, n := range counts {
		total[word] += n
	}
}
