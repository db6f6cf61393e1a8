package host

import (
	"errors"
	"maps"
	"slices"
	"unsafe"

	"tollgate.dev/sdk/internal/codec"
)

var (
	module   *Module
	refusal  = errors.New("main does not call tollgate.Run")
	settings any
)

// Serve makes this the module that the exports call, or gives the reason why there is none.
func Serve(served *Module, err error) {
	if module != nil {
		err = errors.New("main calls tollgate.Run twice; a module holds one policy")
	}
	module = served
	refusal = err
}

// A library's main is never called, so start does that.
//
//go:linkname userMain main.main
func userMain()

// start is called once, by `tollgate build`, which then saves the program's memory as the module.
//
//go:wasmexport tollgate_start
func start() unsafe.Pointer {
	userMain()
	if refusal != nil {
		return failure(refusal)
	}
	var interfaces []string
	if module.Validate != nil {
		interfaces = append(interfaces, "validator")
	}
	if module.Mutate != nil {
		interfaces = append(interfaces, "mutator")
	}
	if module.Convert != nil {
		interfaces = append(interfaces, "converter")
	}
	text, err := codec.Marshal(map[string]any{"interfaces": interfaces, "metadata": module.Metadata})
	if err == nil {
		err = prepareRuntime()
	}
	if err != nil {
		return failure(err)
	}
	result = [len(result)]uint32{}
	result[1], result[2] = lowerString(text)
	return unsafe.Pointer(&result)
}

// configure does not reseed the runtime. If it touched the host, slow settings could not be applied
// once for all requests.
//
//go:wasmexport tollgate:policy/settings@1.0.0#configure
func configure(text, length uint32) unsafe.Pointer {
	defer reportPanic()
	var err error
	if settings, err = module.Configure(liftString(text, length)); err != nil {
		return failure(err)
	}
	result[0] = 0
	return unsafe.Pointer(&result)
}

//go:wasmexport tollgate:policy/validator@1.0.0#validate
func validate(envelope, envelopeLength, hasNew, new, newLength, hasOld, old, oldLength uint32) unsafe.Pointer {
	return admit(module.Validate, Request{
		Envelope:  liftString(envelope, envelopeLength),
		Object:    liftOption(hasNew, new, newLength),
		OldObject: liftOption(hasOld, old, oldLength),
	})
}

//go:wasmexport tollgate:policy/mutator@1.0.0#mutate
func mutate(envelope, envelopeLength, hasNew, new, newLength, hasOld, old, oldLength uint32) unsafe.Pointer {
	return admit(module.Mutate, Request{
		Envelope:  liftString(envelope, envelopeLength),
		Object:    liftOption(hasNew, new, newLength),
		OldObject: liftOption(hasOld, old, oldLength),
	})
}

// admit lays out a result<mutation, string>, which begins as a result<verdict, string> does.
func admit(judge Admit, request Request) unsafe.Pointer {
	defer reportPanic()
	beginRequest()
	response, err := judge(request, settings)
	if err != nil {
		return failure(err)
	}
	result = [len(result)]uint32{}
	result[1] = lowerBool(response.Allowed)
	result[2], result[3], result[4] = lowerOption(response.Message)
	if response.Code > 0 && response.Code < 1<<16 {
		result[5] = 1 | uint32(response.Code)<<16
	}
	result[6], result[7] = lowerStrings(response.Warnings)
	if len(response.AuditAnnotations) > 0 {
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(response.AuditAnnotations)) {
			pairs = append(pairs, key, response.AuditAnnotations[key])
		}
		result[8], _ = lowerStrings(pairs)
		result[9] = uint32(len(response.AuditAnnotations))
	}
	result[10], result[11], result[12] = lowerOption(response.Patch)
	if response.Reason != "" {
		setReason(lowerString(response.Reason))
	}
	return unsafe.Pointer(&result)
}

//go:wasmexport tollgate:policy/converter@1.0.0#convert
func convert(object, objectLength, version, versionLength uint32) unsafe.Pointer {
	defer reportPanic()
	beginRequest()
	converted, err := module.Convert(
		liftString(object, objectLength), liftString(version, versionLength), settings)
	if err != nil {
		return failure(err)
	}
	result[0] = 0
	result[1], result[2], result[3] = lowerOption(converted)
	return unsafe.Pointer(&result)
}

// result holds what an export returns, in words of the canonical ABI.
var result [13]uint32

func failure(err error) unsafe.Pointer {
	result[0] = 1
	result[1], result[2] = lowerString(err.Error())
	return unsafe.Pointer(&result)
}
