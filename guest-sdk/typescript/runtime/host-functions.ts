// The host's functions that JavaScript may call, each with its number of flat parameters.
//
// A module imports only those whose names are left in its bundle, since the host takes an imported
// capability to be needed. So the runtime must import nothing but the type from here.

export const HOST_FUNCTIONS = {
  "tollgate:policy/log@1.0.0#log": 3,
  "tollgate:policy/stack@1.0.0#crash": 4,
  "tollgate:policy/stack@1.0.0#sample": 2,
  "tollgate:policy/lookup@1.0.0#get": 10,
  "tollgate:policy/lookup@1.0.0#list": 8,
  "tollgate:policy/index@1.0.0#find": 9,
  "tollgate:policy/kinds@1.0.0#minor-version": 1,
  "tollgate:policy/authorizer@1.0.0#check": 3,
  "tollgate:policy/registry@1.0.0#digests": 3,
  "tollgate:policy/registry@1.0.0#manifest": 3,
  "tollgate:policy/registry@1.0.0#config": 5,
  "tollgate:policy/registry@1.0.0#verify": 3,
  "tollgate:policy/http@1.0.0#send": 13,
};
