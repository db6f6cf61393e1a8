package codec

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// An Error says what is wrong with a value, and where it lies. It quotes none of the value, which
// may be a secret.
type Error struct {
	Path    string
	Message string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Message
	}
	return strings.TrimPrefix(e.Path, ".") + ": " + e.Message
}

// A scanner walks a JSON text. After its first error it stands at the end, so every loop stops.
type scanner struct {
	text  string
	at    int
	depth int
	err   *Error
}

func (s *scanner) fail(message string) {
	if s.err == nil {
		s.err = &Error{Message: message}
	}
	s.at = len(s.text)
}

// failedIn adds a member to the path of the error.
func (s *scanner) failedIn(key string) {
	s.err.Path = "." + key + s.err.Path
}

// failedAt adds an item to the path of the error.
func (s *scanner) failedAt(index int) {
	s.err.Path = "[" + strconv.Itoa(index) + "]" + s.err.Path
}

// finish checks that nothing follows the value.
func (s *scanner) finish() error {
	if s.peek(); s.at < len(s.text) {
		s.fail("invalid JSON")
	}
	if s.err != nil {
		return s.err
	}
	return nil
}

// peek returns the next byte that is not white space, or 0 at the end.
func (s *scanner) peek() byte {
	for s.at < len(s.text) {
		if c := s.text[s.at]; c > ' ' {
			return c
		}
		s.at++
	}
	return 0
}

// open enters an object or a list, and reports whether it has a first member or item.
func (s *scanner) open(opening byte, expected string) bool {
	if s.peek() != opening {
		s.fail("expected " + expected)
		return false
	}
	s.at++
	// In ASCII each closing bracket comes two after its opening one.
	if s.peek() == opening+2 {
		s.at++
		return false
	}
	if s.depth++; s.depth > maxDepth {
		s.fail("nested more than " + strconv.Itoa(maxDepth) + " levels deep")
		return false
	}
	return true
}

// more reports whether another member or item follows, or else leaves the object or list.
func (s *scanner) more(closing byte) bool {
	switch s.peek() {
	case ',':
		s.at++
		return true
	case closing:
		s.at++
		s.depth--
	default:
		s.fail("invalid JSON")
	}
	return false
}

// key reads a member's name and its colon.
func (s *scanner) key() string {
	key := s.string()
	if s.peek() == ':' {
		s.at++
	} else {
		s.fail("invalid JSON")
	}
	return key
}

// string reads a string. One without escapes shares the text's memory.
func (s *scanner) string() string {
	if s.peek() != '"' {
		s.fail("expected a string")
		return ""
	}
	start := s.at + 1
	end := nextQuoteOrEscape(s.text, start)
	if end < len(s.text) && s.text[end] == '"' {
		s.at = end + 1
		return s.text[start:end]
	}
	return s.unescape(start)
}

// nextQuoteOrEscape returns the index of the next `"` or `\`, or at least the text's length. It
// tests eight bytes at a time, since each turn of a loop is slow in Go's WebAssembly.
func nextQuoteOrEscape(text string, at int) int {
	const ones = 0x0101010101010101
	for ; at+8 <= len(text); at += 8 {
		word := load64(text, at)
		quotes := word ^ ('"' * ones)
		escapes := word ^ ('\\' * ones)
		if found := ((quotes-ones)&^quotes | (escapes-ones)&^escapes) & (0x80 * ones); found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
	}
	for at < len(text) && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

func (s *scanner) unescape(at int) string {
	var out []byte
	for {
		end := nextQuoteOrEscape(s.text, at)
		if end >= len(s.text) {
			s.fail("invalid JSON")
			return ""
		}
		out = append(out, s.text[at:end]...)
		if s.text[end] == '"' {
			s.at = end + 1
			return string(out)
		}
		char, length := escaped(s.text[end:])
		if length == 0 {
			s.fail("invalid JSON")
			return ""
		}
		out = utf8.AppendRune(out, char)
		at = end + length
	}
}

// escaped reads the escape that the text starts with. Its length is 0 if it is invalid.
func escaped(text string) (char rune, length int) {
	if len(text) >= 2 {
		if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	first, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	if second, ok := codeUnit(text[6:]); ok {
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return first, 6
}

func codeUnit(text string) (rune, bool) {
	if len(text) < 6 || text[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:6], 16, 16)
	return rune(unit), err == nil
}

// literal reads a number, true, false or null, without checking which it is.
func (s *scanner) literal() string {
	s.peek()
	text := s.text
	start := s.at
	end := start
	for end < len(text) && isInLiteral[text[end]] {
		end++
	}
	s.at = end
	return text[start:end]
}

var isInLiteral = func() (table [256]bool) {
	for _, c := range "0123456789+-.Eaeflnrstu" {
		table[c] = true
	}
	return table
}()

// null passes over a null, and reports whether there was one.
func (s *scanner) null() bool {
	if !strings.HasPrefix(s.text[s.at:], "null") {
		return false
	}
	s.at += len("null")
	return true
}

// skip passes over a value of any depth, and returns its text. It checks only that the value ends,
// since the host has checked the rest.
func (s *scanner) skip() string {
	if c := s.peek(); c != '"' && c != '{' && c != '[' {
		literal := s.literal()
		if literal == "" {
			s.fail("invalid JSON")
		}
		return literal
	}
	text := s.text
	depth := 0
	for at := s.at; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = nextQuoteOrEscape(text, at+1)
			for at < len(text) && text[at] == '\\' {
				at = nextQuoteOrEscape(text, at+2)
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 && at < len(text) {
			value := text[s.at : at+1]
			s.at = at + 1
			return value
		}
	}
	s.fail("invalid JSON")
	return ""
}
