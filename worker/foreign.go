package worker

import "strings"

// A ForeignError is the error of a function in C, C++, Fortran or Python. See
// [External], and docs/languages.md.
type ForeignError struct {
	Name      string // of the exception's type, such as "ValueError", if it has one
	Message   string
	Traceback string // as its language prints it, if it has one
}

func (e *ForeignError) Error() string {
	text := e.Name + e.Message
	if e.Name != "" && e.Message != "" {
		text = e.Name + ": " + e.Message
	}
	if e.Traceback != "" {
		text += "\n\n" + strings.TrimRight(e.Traceback, "\n")
	}
	return text
}

func init() { RegisterErrorType[*ForeignError]("worker.ForeignError") }
