package codec

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type Inner struct {
	Shared string `json:"shared"`
	Deep   int8   `json:"deep,omitempty"`
}

type Optional struct {
	Maybe bool `json:"maybe"`
}

// everything has a field of each kind that encoding/json knows.
type everything struct {
	Inner `json:",inline"`
	*Optional
	Shared   string `json:"shared"`
	Untagged string
	Skipped  string                `json:"-"`
	Unsigned uint64                `json:"unsigned"`
	Signed   int64                 `json:"signed"`
	Float    float64               `json:"float"`
	Quoted   int                   `json:"quoted,string"`
	Bytes    []byte                `json:"bytes"`
	Pair     [2]int                `json:"pair"`
	Next     *everything           `json:"next,omitempty"`
	Items    []Inner               `json:"items"`
	Labels   map[string]string     `json:"labels,omitempty"`
	ByNumber map[int]Inner         `json:"byNumber"`
	ByText   map[netip.Addr]string `json:"byText"`
	Address  netip.Addr            `json:"address"`
	Time     time.Time             `json:"time,omitzero"`
	Zero     Inner                 `json:"zero,omitzero"`
	Number   json.Number           `json:"number"`
	Raw      json.RawMessage       `json:"raw,omitempty"`
}

const full = `{"shared": "outer", "deep": -128, "maybe": true, "Untagged": "\u00e9\ud83d\ude00\ud83d\n\/",
	"unsigned": 18446744073709551615, "signed": -9223372036854775808, "float": 1.5e300, "quoted": "7",
	"bytes": "AAEC", "pair": [1, 2], "next": {"next": {"signed": 1}}, "items": [{}, {"shared": "\"\\"}, {}, {}, {}],
	"labels": {"a": "b", "c": null}, "byNumber": {"-1": {"deep": 1}, "2": {}}, "byText": {"127.0.0.1": "x"},
	"address": "::1", "time": "2026-01-02T03:04:05Z", "number": 12345678901234567890123,
	"raw": {"a":["]","\\"]}, "unknown": [{"}": "\\\""}], "Skipped": "no", "-": "no"}`

func TestReadsAndWritesAsEncodingJSONDoes(t *testing.T) {
	for _, text := range []string{full, `{}`, `{"items": [], "labels": {}, "next": null}`} {
		var want everything
		if err := json.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		got, err := Decode[everything](text)
		if err != nil || !reflect.DeepEqual(*got, want) {
			t.Fatalf("read %+v, %v\nwant %+v", got, err, want)
		}
		written, err := Marshal(got)
		expected, _ := json.Marshal(got)
		if err != nil || !reflect.DeepEqual(exactly(t, written), exactly(t, string(expected))) {
			t.Errorf("wrote %s, %v\nwant  %s", written, err, expected)
		}
	}
}

// exactly reads a text with encoding/json, keeping each number's digits.
func exactly(t *testing.T, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func TestNamesMatchByCase(t *testing.T) {
	got, err := Decode[Inner](`{"shared": "seen", "Shared": "smuggled", "DEEP": 1}`)
	if err != nil || *got != (Inner{Shared: "seen"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsNameTheFieldAndNotItsValue(t *testing.T) {
	for text, want := range map[string]string{
		`{"items": [{}, {"deep": 128}]}`: "items[1].deep: expected a number of type int8",
		`{"next": {"signed": 1.5}}`:      "next.signed: expected a number of type int64",
		`{"signed": "secret"}`:           "signed: expected a number of type int64",
		`{"labels": {"a": 1}}`:           "labels.a: expected a string",
		`{"maybe": "secret"}`:            "maybe: expected true or false",
		`{"pair": [1, 2, 3]}`:            "pair: expected at most 2 items",
		`{"bytes": "secret!"}`:           "bytes: expected base64",
		`[]`:                             "expected an object",
		`{"shared": "a"} x`:              "invalid JSON",
		strings.Repeat(`{"next":`, 513):  "nested more than 512 levels deep",
	} {
		if _, err := Decode[everything](text); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%.40s gave %v; want %s", text, err, want)
		}
	}
}

func TestAnUnknownFieldMayNestToAnyDepth(t *testing.T) {
	deep := strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)
	if got, err := Decode[Inner](`{"other": ` + deep + `, "deep": 1}`); err != nil || got.Deep != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestUnstructuredNumbersAreThoseOfKubernetes(t *testing.T) {
	got, err := Decode[any](`[9007199254740993, 1.0, 18446744073709551615]`)
	if want := []any{int64(9007199254740993), 1.0, 0x1p64}; err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %#v, %v", *got, err)
	}
}

func TestRefusesToWriteWhatJSONCannotHold(t *testing.T) {
	cycle := &everything{}
	cycle.Next = cycle
	zero := 0.0
	for i, value := range []any{cycle, 1 / zero, make(chan int), json.Number("x")} {
		if _, err := Marshal(value); err == nil {
			t.Errorf("value %d was written", i)
		}
	}
}

// FuzzParse holds the scanner to encoding/json on valid texts. No other text may panic it.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{full, `[1e2, -0, "", null]`, `{"a": "\u12`, `"\`, `[tru`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Decode[everything](text)
		_, _ = Decode[any](text)
		Raw(text).At("next", "next").Items()
		node, err := Parse(text)
		var floats any
		if json.Unmarshal([]byte(text), &floats) != nil || strings.ToValidUTF8(text, "") != text {
			return
		}
		if err != nil && !strings.Contains(err.Error(), "nested") {
			t.Fatal(err)
		}
		if err == nil && !reflect.DeepEqual(exactly(t, node.String()), exactly(t, text)) {
			t.Errorf("read as %s", node.String())
		}
		if items := Raw("[" + text + ",1]").Items(); len(items) != 2 || items[1] != "1" {
			t.Errorf("skipped as %q", items)
		}
	})
}
