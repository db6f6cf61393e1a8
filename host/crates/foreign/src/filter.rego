# A template's violations, for the kinds and the name that its Constraint matches.
package tollgate_filter

import rego.v1

violation contains each if {
	kind_matches
	name_matches
	some each in data.TEMPLATE_PACKAGE.violation
}

filter := FILTER_JSON

kind_matches if {
	some [groups, kinds] in filter.kinds
	some group in groups
	group in {"*", input.review.kind.group}
	some kind in kinds
	kind in {"*", input.review.kind.kind}
}

literal := trim(filter.name, "*")

open := [startswith(filter.name, "*"), endswith(filter.name, "*")]

name_matches if filter.name == "*"

name_matches if input.review.object.metadata.name == filter.name

name_matches if {
	open[0]
	endswith(input.review.object.metadata.name, literal)
}

name_matches if {
	open[1]
	some field in ["name", "generateName"]
	startswith(input.review.object.metadata[field], literal)
}

name_matches if {
	open == [true, true]
	some field in ["name", "generateName"]
	contains(input.review.object.metadata[field], literal)
}
