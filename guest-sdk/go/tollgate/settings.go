package tollgate

import (
	"errors"

	"tollgate.dev/sdk/internal/codec"
)

// NoSettings is the type of the settings for a policy that takes none.
//
// Any other type is read from spec.settings by its json tags, and a field that it lacks is an
// error. Its pointer may have two methods:
//
//	Default()        // sets the values that stand unless the settings give others
//	Validate() error // refuses the settings, so that the policy does not load
type NoSettings struct{}

type settingsType struct {
	plan *codec.Plan
	read func(text string) (any, error)
}

func settingsOf[S any]() *settingsType {
	plan := codec.PlanFor[S]()
	read := func(text string) (any, error) {
		var settings any = new(S)
		if defaulter, ok := settings.(interface{ Default() }); ok {
			defaulter.Default()
		}
		if err := plan.DecodeStrictly(text, settings); err != nil {
			return nil, err
		}
		if validator, ok := settings.(interface{ Validate() error }); ok {
			return settings, validator.Validate()
		}
		return settings, nil
	}
	return &settingsType{plan, read}
}

// sharedSettings returns the one type that a module's functions take, apart from NoSettings.
func sharedSettings(types []*settingsType) (*settingsType, error) {
	none := codec.PlanFor[NoSettings]()
	shared := types[0]
	for _, other := range types[1:] {
		if shared.plan == none {
			shared = other
		} else if other.plan != none && other.plan != shared.plan {
			return nil, errors.New("the functions of one tollgate.Policy must take the same settings")
		}
	}
	return shared, nil
}

// settingsAs gives a function that takes NoSettings an empty value, whatever the module's are.
func settingsAs[S any](settings any) *S {
	if typed, ok := settings.(*S); ok {
		return typed
	}
	return new(S)
}
