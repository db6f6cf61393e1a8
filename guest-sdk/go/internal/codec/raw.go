package codec

// A Raw is the text of a JSON value, of which only what is asked for is read. It is empty for a
// value that is absent or null.
type Raw string

// Kind returns Object or List, and otherwise Null.
func (r Raw) Kind() Kind {
	s := scanner{text: string(r)}
	switch s.peek() {
	case '{':
		return Object
	case '[':
		return List
	}
	return Null
}

// At returns the value that these members lead to.
func (r Raw) At(keys ...string) Raw {
	if len(keys) == 0 {
		return r
	}
	for key, member := range r.Members {
		if key == keys[0] {
			return member.At(keys[1:]...)
		}
	}
	return ""
}

// Members yields the members of an object, and nothing for any other value.
func (r Raw) Members(yield func(string, Raw) bool) {
	s := scanner{text: string(r)}
	for more := s.open('{', "an object"); more; more = s.more('}') {
		if !yield(s.key(), s.raw()) {
			return
		}
	}
}

// Items returns the items of a list, and none for any other value.
func (r Raw) Items() []Raw {
	var items []Raw
	s := scanner{text: string(r)}
	for more := s.open('[', "a list"); more; more = s.more(']') {
		items = append(items, s.raw())
	}
	return items
}

func (s *scanner) raw() Raw {
	if s.peek() == 'n' && s.null() {
		return ""
	}
	return Raw(s.skip())
}
