// The suite's three policies, in one module.
package main

import "tollgate.dev/sdk/tollgate"

type Settings struct {
	Limit int64 `json:"limit"`
}

func main() {
	tollgate.Run(tollgate.Policy{
		Validator: tollgate.Validate(validate),
		Mutator:   tollgate.Mutate(mutate),
		Converter: tollgate.Convert(convert),
		Reads: []string{
			"/metadata/labels", "/spec/size", "/spec/action", "/spec/configMap", "/spec/color",
			"/spec/image",
		},
	})
}
