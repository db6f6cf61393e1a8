package patch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tollgate.dev/sdk/internal/codec"
)

// Apply returns an object's JSON after a patch that Between wrote. Only native tests need it.
func Apply(object, patch string) (string, error) {
	if patch == "" {
		return object, nil
	}
	root, err := codec.Parse(object)
	if err != nil {
		return "", err
	}
	operations, err := codec.Parse(patch)
	if err != nil {
		return "", err
	}
	for _, operation := range operations.Items {
		path := operation.Member("path").Text
		value := *operation.Member("value")
		op := operation.Member("op").Text
		switch op {
		case "move":
			value, err = take(&root, operation.Member("from").Text)
		case "remove", "replace":
			_, err = take(&root, path)
		}
		if err == nil && op != "remove" {
			err = put(&root, path, value)
		}
		if err != nil {
			return "", err
		}
	}
	return root.String(), nil
}

// A place is a member or an item of its parent, or where one would go.
type place struct {
	parent  *codec.Node
	key     string
	index   int
	isTaken bool
}

func locate(root *codec.Node, path string) (place, error) {
	var at place
	node := root
	for _, step := range strings.Split(path, "/")[1:] {
		if node == nil || node.Kind != codec.Object && node.Kind != codec.List {
			return at, fmt.Errorf("%s has no parent", path)
		}
		at = place{parent: node}
		if node.Kind == codec.Object {
			at.key = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
			at.index, at.isTaken = slices.BinarySearchFunc(node.Items, at.key,
				func(member codec.Node, key string) int { return strings.Compare(member.Key, key) })
		} else if index, err := strconv.Atoi(step); err == nil && index >= 0 && index <= len(node.Items) {
			at.index = index
			at.isTaken = index < len(node.Items)
		} else {
			return at, fmt.Errorf("%s is outside its list", path)
		}
		node = nil
		if at.isTaken {
			node = &at.parent.Items[at.index]
		}
	}
	if at.parent == nil {
		return at, fmt.Errorf("the patch replaces the whole object")
	}
	return at, nil
}

func take(root *codec.Node, path string) (codec.Node, error) {
	at, err := locate(root, path)
	if err != nil {
		return codec.Node{}, err
	}
	if !at.isTaken {
		return codec.Node{}, fmt.Errorf("there is nothing at %s", path)
	}
	value := at.parent.Items[at.index]
	at.parent.Items = slices.Delete(at.parent.Items, at.index, at.index+1)
	return value, nil
}

func put(root *codec.Node, path string, value codec.Node) error {
	at, err := locate(root, path)
	if err != nil {
		return err
	}
	value.Key = at.key
	if at.isTaken && at.parent.Kind == codec.Object {
		at.parent.Items[at.index] = value
	} else {
		at.parent.Items = slices.Insert(at.parent.Items, at.index, value)
	}
	return nil
}
