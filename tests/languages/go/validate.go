package main

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"tollgate.dev/sdk/authorizer"
	"tollgate.dev/sdk/http"
	"tollgate.dev/sdk/lookup"
	"tollgate.dev/sdk/registry"
	"tollgate.dev/sdk/tollgate"
)

type Metadata struct {
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

type Widget struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		Size      int64  `json:"size"`
		Action    string `json:"action"`
		ConfigMap string `json:"configMap"`
		Color     string `json:"color"`
		Image     string `json:"image"`
	} `json:"spec"`
}

type ConfigMap struct {
	Metadata Metadata          `json:"metadata"`
	Data     map[string]string `json:"data"`
}

var (
	configMaps = lookup.For[ConfigMap]("v1", "ConfigMap")
	widgets    = lookup.For[Widget]("example.com/v1", "Widget")
)

func validate(request *tollgate.Request[Widget], settings *Settings) (tollgate.Verdict, error) {
	widget := request.Object
	old := request.OldObject
	if widget == nil {
		if old.Metadata.Labels["protected"] == "true" {
			return tollgate.Denyf("%s may not %s %s", request.UserInfo.Username, request.Operation, request.Name), nil
		}
		return tollgate.Allow(), nil
	}
	switch spec := widget.Spec; {
	case spec.Size > settings.Limit:
		return tollgate.Denyf("size %d is over %d", spec.Size, settings.Limit), nil
	case old != nil && spec.Size < old.Spec.Size:
		return tollgate.Denyf("size may not shrink from %d to %d", old.Spec.Size, spec.Size), nil
	case spec.ConfigMap != "":
		return judgeConfigMap(request.Namespace, spec.ConfigMap)
	case spec.Color != "":
		return judgeColor(spec.Color)
	case spec.Image != "":
		return judgeImage(spec.Image)
	default:
		return act(request)
	}
}

func judgeConfigMap(namespace, name string) (tollgate.Verdict, error) {
	found, err := configMaps.Get(namespace, name)
	if err != nil {
		return tollgate.Verdict{}, err
	}
	if found != nil {
		return tollgate.Allow().WithWarning(found.Data["note"]), nil
	}
	others, err := configMaps.List(namespace)
	var names []string
	for _, other := range others {
		names = append(names, other.Metadata.Name)
	}
	return tollgate.Denyf("no ConfigMap %s among [%s]", name, strings.Join(names, ", ")), err
}

func judgeColor(color string) (tollgate.Verdict, error) {
	others, err := widgets.Find("/spec/color", color)
	var violations []string
	for _, other := range others {
		violations = append(violations, fmt.Sprintf("%s of size %d is %s", other.Metadata.Name, other.Spec.Size, color))
	}
	return tollgate.FromViolations(violations), err
}

func judgeImage(image string) (tollgate.Verdict, error) {
	digests, err := registry.Digests(image)
	if err != nil || digests[0] == "" {
		return tollgate.Denyf("no image %s", image), err
	}
	return tollgate.Allow().WithWarning(digests[0]), nil
}

var sink []byte

func act(request *tollgate.Request[Widget]) (tollgate.Verdict, error) {
	switch request.Object.Spec.Action {
	case "authorize":
		access, err := authorizer.Can(request.UserInfo, authorizer.Resource{
			Verb: "approve", Group: "example.com", Resource: "widgets", Namespace: request.Namespace,
		})
		if err != nil || !access.Allowed {
			return tollgate.Denyf("%s may not approve", request.UserInfo.Username), err
		}
	case "call":
		options := http.Options{Headers: [][2]string{{"Accept", "text/plain"}}, Timeout: time.Second}
		response, err := http.Post("https://stock.example.com/"+request.Name, []byte(`{"count":1}`), options)
		if err != nil {
			return tollgate.Denyf("no stock: %v", err), nil
		}
		header := response.Headers[0]
		return tollgate.Denyf("%d %s=%s %s", response.Status, header[0], header[1], response.Body), nil
	case "annotate":
		return tollgate.Deny("annotated").WithCode(422).WithWarning("one").WithWarning("two").
			WithAuditAnnotation("key", "value"), nil
	case "fail":
		return tollgate.Verdict{}, errors.New("the widget asked for an error")
	case "panic":
		tollgate.Logf(tollgate.Warn, "about to panic")
		explode()
	case "spin":
		spin()
	case "churn":
		churn()
	case "sleep":
		time.Sleep(time.Hour)
	case "draw":
		return draw(), nil
	}
	return tollgate.Allow(), nil
}

//go:noinline
func explode() {
	panic("the widget asked for a panic")
}

//go:noinline
func spin() {
	for {
	}
}

// churn runs out of time among collections.
//
//go:noinline
func churn() {
	for {
		sink = make([]byte, 4096)
	}
}

var letters = map[rune]bool{}

func init() {
	for letter := 'a'; letter <= 'z'; letter++ {
		letters[letter] = true
	}
}

// draw warns with the time in milliseconds, and then with values that no two requests should share.
func draw() tollgate.Verdict {
	var order []rune
	for range 16 {
		for letter := range letters {
			order = append(order, letter)
			break
		}
	}
	verdict := tollgate.Allow()
	verdict.Warnings = []string{
		fmt.Sprint(time.Now().UnixMilli()), fmt.Sprint(rand.Uint64()), cryptorand.Text(), string(order),
	}
	return verdict
}
