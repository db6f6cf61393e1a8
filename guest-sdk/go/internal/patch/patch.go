// Package patch turns an edit of a typed view of an object into a JSON Patch of the object.
//
// It compares the view before and after the edit, and never the view with the object. So fields
// that the type lacks stay, and zero values that the type adds are not written.
package patch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tollgate.dev/sdk/internal/codec"
)

// Between returns the patch for the part of an object at pointer, or "" if nothing changed. The
// views before and after must have no null members.
func Between(pointer string, part codec.Raw, before, after *codec.Node) (string, error) {
	var w writer
	if before.Equal(after) {
		return "", nil
	}
	if err := w.value(pointer, part, before, after); err != nil || len(w.out) == 0 {
		return "", err
	}
	w.out[0] = '['
	return string(append(w.out, ']')), nil
}

// A writer collects operations, each after a comma.
type writer struct{ out []byte }

func (w *writer) begin(op, path string) {
	w.out = append(w.out, `,{"op":"`...)
	w.out = append(w.out, op...)
	w.out = codec.AppendString(append(w.out, `","path":`...), path)
}

func (w *writer) set(op, path string, value *codec.Node) {
	w.begin(op, path)
	w.out = append(value.Append(append(w.out, `,"value":`...)), '}')
}

func (w *writer) remove(path string) {
	w.begin("remove", path)
	w.out = append(w.out, '}')
}

func (w *writer) move(from, path string) {
	w.begin("move", path)
	w.out = append(codec.AppendString(append(w.out, `,"from":`...), from), '}')
}

// value patches a value that is in the object, and whose view has changed.
func (w *writer) value(path string, sent codec.Raw, before, after *codec.Node) error {
	if sent.Kind() == codec.Object && after.Kind == codec.Object {
		return w.object(path, sent, before, after)
	}
	if before.Kind == codec.List && after.Kind == codec.List {
		if items := sent.Items(); sent.Kind() == codec.List && len(items) == len(before.Items) {
			return w.list(path, items, before.Items, after.Items)
		}
	}
	w.set("replace", path, changes(before, after))
	return nil
}

func (w *writer) object(path string, sent codec.Raw, before, after *codec.Node) error {
	members := map[string]codec.Raw{}
	for key, member := range sent.Members {
		members[key] = member
	}
	for i := range before.Items {
		key := before.Items[i].Key
		if _, isSent := members[key]; isSent && after.Member(key).Kind == codec.Null {
			w.remove(path + "/" + escape(key))
		}
	}
	for i := range after.Items {
		edited := &after.Items[i]
		original := before.Member(edited.Key)
		if original.Equal(edited) {
			continue
		}
		memberPath := path + "/" + escape(edited.Key)
		if member := members[edited.Key]; member != "" {
			if err := w.value(memberPath, member, original, edited); err != nil {
				return err
			}
		} else if added := changes(original, edited); !added.Hidden {
			w.set("add", memberPath, added)
		}
	}
	return nil
}

// changes returns the view after an edit, less the zero values that the type made up before it.
// The result is hidden if nothing is left to write.
func changes(before, after *codec.Node) *codec.Node {
	if before.Kind != codec.Object || after.Kind != codec.Object {
		return after
	}
	changed := &codec.Node{Kind: codec.Object, Key: after.Key, Hidden: true}
	for i := range after.Items {
		edited := &after.Items[i]
		if original := before.Member(edited.Key); !original.Equal(edited) {
			member := changes(original, edited)
			changed.Items = append(changed.Items, *member)
			changed.Hidden = changed.Hidden && member.Hidden
		}
	}
	return changed
}

func (w *writer) list(path string, sent []codec.Raw, before, after []codec.Node) error {
	item := func(index int) string { return path + "/" + strconv.Itoa(index) }
	pairs := align(before, after)
	for i := 0; pairs.isGuess && i < len(sent); i++ {
		if hasMore(sent[i], &before[i]) {
			return fmt.Errorf("cannot tell which item of %s became which, and they have fields that "+
				"the policy's type lacks: give that type the item's `name`", path)
		}
	}

	// Edits and removals go first, and removals from the end, so that the old indices hold.
	for to, from := range pairs.sources {
		if from != none && !before[from].Equal(&after[to]) {
			if err := w.value(item(from), sent[from], &before[from], &after[to]); err != nil {
				return err
			}
		}
	}
	// waiting holds the items that are not yet in their place, in the order in which they stand.
	var waiting []int
	for from := len(before) - 1; from >= 0; from-- {
		if pairs.kept[from] {
			waiting = append(waiting, from)
		} else {
			w.remove(item(from))
		}
	}
	slices.Reverse(waiting)
	for to, from := range pairs.sources {
		if from == none {
			w.set("add", item(to), &after[to])
		} else if behind, _ := slices.BinarySearch(waiting, from); behind == 0 {
			waiting = waiting[1:]
		} else {
			w.move(item(to+behind), item(to))
			waiting = slices.Delete(waiting, behind, behind+1)
		}
	}
	return nil
}

// hasMore reports whether a value has a field that its view lacks.
func hasMore(sent codec.Raw, view *codec.Node) bool {
	switch sent.Kind() {
	case codec.Object:
		for key, member := range sent.Members {
			if hasMore(member, view.Member(key)) {
				return true
			}
		}
		return false
	case codec.List:
		for i, item := range sent.Items() {
			if i >= len(view.Items) || hasMore(item, &view.Items[i]) {
				return true
			}
		}
		return false
	default:
		return view.Kind == codec.Null && sent != ""
	}
}

func escape(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}
