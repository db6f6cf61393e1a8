package patch

import (
	"cmp"
	"slices"

	"tollgate.dev/sdk/internal/codec"
)

// identities are the members by which Kubernetes tells the items of a list apart.
var identities = []string{
	"name", "mountPath", "devicePath", "containerPort", "port", "key", "type", "ip", "uid",
}

// maxComparisons bounds the search for similar items, which is quadratic.
const maxComparisons = 10_000

// none is the source of a new item.
const none = -1

// An alignment says which item of a list became which item of its edited version.
type alignment struct {
	before []codec.Node
	after  []codec.Node
	// sources holds, for each item after the edit, its index before.
	sources []int
	// kept holds, for each item before the edit, whether it is still there.
	kept []bool
	// isGuess is true if the lists also fit another account of what became what.
	isGuess bool
}

func align(before, after []codec.Node) *alignment {
	a := &alignment{
		before:  before,
		after:   after,
		sources: slices.Repeat([]int{none}, len(after)),
		kept:    make([]bool, len(before)),
	}
	for _, key := range identities {
		if identifies(key, before) && identifies(key, after) {
			a.pairEqual(func(item *codec.Node) string { return item.Member(key).String() })
			a.pairSimilar(key)
			return a
		}
	}

	isSameLength := len(before) == len(after)
	for i := 0; isSameLength && i < len(after); i++ {
		if before[i].Equal(&after[i]) {
			a.pair(i, i)
		}
	}
	a.pairEqual((*codec.Node).String)
	a.pairSimilar("")
	hasMoved := false
	for to, from := range a.sources {
		hasMoved = hasMoved || from != none && from != to
	}
	gone, added := a.leftovers()
	paired := min(len(gone), len(added))
	for i := range paired {
		a.pair(gone[i], added[i])
	}
	a.isGuess = paired > 0 && (hasMoved || !isSameLength) || a.hasKeptTwin(gone[paired:])
	return a
}

func identifies(key string, items []codec.Node) bool {
	seen := map[string]bool{}
	for i := range items {
		member := items[i].Member(key)
		text := member.String()
		// A Go struct shows a string that was never set as an empty one.
		if member.Kind == codec.Null || text == `""` || seen[text] {
			return false
		}
		seen[text] = true
	}
	return true
}

func (a *alignment) pair(from, to int) {
	a.sources[to] = from
	a.kept[from] = true
}

// leftovers returns the indices that are not yet paired, before and after.
func (a *alignment) leftovers() (gone, added []int) {
	for from, isKept := range a.kept {
		if !isKept {
			gone = append(gone, from)
		}
	}
	for to, from := range a.sources {
		if from == none {
			added = append(added, to)
		}
	}
	return gone, added
}

// hasKeptTwin reports whether a removed item looks the same as one that stays.
func (a *alignment) hasKeptTwin(removed []int) bool {
	if len(removed) == 0 {
		return false
	}
	kept := map[string]bool{}
	for from, isKept := range a.kept {
		if isKept {
			kept[a.before[from].String()] = true
		}
	}
	return slices.ContainsFunc(removed, func(from int) bool { return kept[a.before[from].String()] })
}

func (a *alignment) pairEqual(part func(*codec.Node) string) {
	gone, added := a.leftovers()
	waiting := map[string][]int{}
	for _, from := range gone {
		text := part(&a.before[from])
		waiting[text] = append(waiting[text], from)
	}
	for _, to := range added {
		text := part(&a.after[to])
		if equal := waiting[text]; len(equal) > 0 {
			a.pair(equal[0], to)
			waiting[text] = equal[1:]
		}
	}
}

// pairSimilar pairs items that were edited or renamed: the most alike first, and of those the
// nearest.
func (a *alignment) pairSimilar(identity string) {
	type candidate struct{ changed, distance, from, to int }
	var ranked []candidate
	consider := func(from, to int) {
		if a.before[from].Kind != codec.Object || a.after[to].Kind != codec.Object {
			return
		}
		same, changed := likeness(&a.before[from], &a.after[to], identity)
		// With nothing but the name to go by, only staying in place makes it a rename.
		isInPlace := from == to && len(a.before) == len(a.after)
		if same >= changed && (same > 0 || isInPlace) {
			ranked = append(ranked, candidate{changed, max(from-to, to-from), from, to})
		}
	}
	gone, added := a.leftovers()
	for i, from := range gone {
		if len(gone)*len(added) <= maxComparisons {
			for _, to := range added {
				consider(from, to)
			}
		} else if i < len(added) {
			consider(from, added[i])
		}
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.changed, b.changed), cmp.Compare(a.distance, b.distance))
	})
	for _, best := range ranked {
		if !a.kept[best.from] && a.sources[best.to] == none {
			a.pair(best.from, best.to)
		}
	}
}

// likeness counts the members of an object that an edit kept and that it changed, apart from its
// identity. A zero value that stays is no sign of likeness, since Go gives every item those.
func likeness(before, after *codec.Node, identity string) (same, changed int) {
	for i := range before.Items {
		member := &before.Items[i]
		switch {
		case member.Key == identity || isZero(member):
		case member.Equal(after.Member(member.Key)):
			same++
		default:
			changed++
		}
	}
	return same, changed
}

func isZero(node *codec.Node) bool {
	if node.Kind == codec.Literal {
		return node.Text == "0" || node.Text == "false"
	}
	if node.Kind == codec.Object {
		return !slices.ContainsFunc(node.Items, func(member codec.Node) bool { return !isZero(&member) })
	}
	return node.Text == "" && len(node.Items) == 0
}
