package codec

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Kind is what a Node holds.
type Kind uint8

// The kinds of node. A Literal is a number, true or false.
const (
	Null Kind = iota
	Literal
	String
	List
	Object
)

// A Node is a JSON value as a tree. The zero Node is null.
type Node struct {
	Kind Kind
	// Hidden marks a member that is compared, but not written.
	Hidden bool
	// Key is the node's name in its object.
	Key  string
	Text string
	// Items are a list's items, or an object's members by name.
	Items []Node
}

var null Node

// Member returns an object's member, or a null if there is none.
func (n *Node) Member(key string) *Node {
	if n.Kind != Object {
		return &null
	}
	at, found := slices.BinarySearchFunc(n.Items, key, func(member Node, key string) int {
		return cmp.Compare(member.Key, key)
	})
	if !found {
		return &null
	}
	return &n.Items[at]
}

// Equal reports whether two nodes hold the same value. Numbers are compared by their text.
func (n *Node) Equal(other *Node) bool {
	if n.Kind != other.Kind || n.Text != other.Text || len(n.Items) != len(other.Items) {
		return false
	}
	for i := range n.Items {
		if n.Items[i].Key != other.Items[i].Key || !n.Items[i].Equal(&other.Items[i]) {
			return false
		}
	}
	return true
}

// DropNulls removes the null members at every depth. To Kubernetes they are absent ones.
func (n *Node) DropNulls() {
	kept := 0
	for i := range n.Items {
		item := &n.Items[i]
		if n.Kind == Object && item.Kind == Null {
			continue
		}
		item.DropNulls()
		if kept != i {
			n.Items[kept] = *item
		}
		kept++
	}
	n.Items = n.Items[:kept]
}

func (n *Node) sortMembers() {
	slices.SortStableFunc(n.Items, func(a, b Node) int { return cmp.Compare(a.Key, b.Key) })
}

// String returns the node's JSON.
func (n *Node) String() string {
	return string(n.Append(nil))
}

// Append adds the node's JSON to out.
func (n *Node) Append(out []byte) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case Literal:
		return append(out, n.Text...)
	case String:
		return AppendString(out, n.Text)
	}
	brackets := "[]"
	if n.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	start := len(out)
	for i := range n.Items {
		item := &n.Items[i]
		if item.Hidden {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if n.Kind == Object {
			out = append(AppendString(out, item.Key), ':')
		}
		out = item.Append(out)
	}
	return append(out, brackets[1])
}

// AppendString adds text to out as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	out = append(out, '"')
	start := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(append(out, text[start:i]...), '\\', c)
			start = i + 1
		case c < ' ':
			out = append(append(out, text[start:i]...), '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
			start = i + 1
		}
	}
	return append(append(out, text[start:]...), '"')
}

// Parse reads a JSON text as a tree.
func Parse(text string) (Node, error) {
	s := scanner{text: text}
	node := s.node()
	return node, s.finish()
}

func (s *scanner) node() Node {
	switch s.peek() {
	case '"':
		return Node{Kind: String, Text: s.string()}
	case '{':
		object := Node{Kind: Object}
		for more := s.open('{', "an object"); more; more = s.more('}') {
			key := s.key()
			member := s.node()
			member.Key = key
			object.Items = append(object.Items, member)
		}
		object.sortMembers()
		return object
	case '[':
		list := Node{Kind: List}
		for more := s.open('[', "a list"); more; more = s.more(']') {
			list.Items = append(list.Items, s.node())
		}
		return list
	case 't', 'f':
		start := s.at
		s.boolean()
		return Node{Kind: Literal, Text: s.text[start:s.at]}
	}
	if s.null() {
		return Node{}
	}
	return Node{Kind: Literal, Text: s.number()}
}
