//! Policies whose verdict once differed between `check` and a cluster. Each folder of `cases/` has
//! the policy, the objects, and what a cluster says of them.

tollgate_tests::cases! {
    "tests/tests/model/sent/cases":
    built_in_defaults,
    cluster_object_with_namespace,
    crd_defaults,
    defaults_between_mutations,
    duplicate_key,
    empty_values,
    kustomization_among_policies,
    namespace_name_label,
    null_fields,
    quantity_as_number,
    rendered_chart,
    request_options,
    secret_stringdata,
    template_without_metadata,
}
