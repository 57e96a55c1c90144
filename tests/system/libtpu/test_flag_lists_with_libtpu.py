"""`flags search`, `flags diff` and the note on defaults, with the real libtpu."""

VMEM_LIMIT = "xla_tpu_scoped_vmem_limit_kib"


def test_the_flag_file_is_read_without_the_users_flags(cli, monkeypatch):
    monkeypatch.setenv("LIBTPU_INIT_ARGS", f"--{VMEM_LIMIT}=12345")
    found = cli.json("flags", "search", "--libtpu", "0.0.53.3")
    by_name = {flag["name"]: flag for flag in found["flags"]}
    assert found["listed"] == 1510
    assert by_name[VMEM_LIMIT]["default"] != "12345"
    assert {"bool", "tri-state", "int", "float", "string"} <= {flag["type"] for flag in found["flags"]}
    assert sum(flag["default_kind"] == "auto" for flag in found["flags"]) > 300


def test_two_versions_differ(cli):
    found = cli.json("flags", "diff", "0.0.42.1", "0.0.46")
    assert (len(found["added"]), len(found["removed"]), len(found["changed"])) == (44, 8, 5)


def test_libtpu_takes_the_stated_defaults_and_check_notes_them(cli):
    defaults = []
    for flag in cli.json("flags", "search", "--libtpu", "0.0.53.3")["flags"]:
        if flag["models"] and flag["default"] and not flag["set_by_jax"]:
            defaults.append(f"--{flag['name']}={flag['default']}")
    assert len(defaults) > 10
    unlisted = "--megascale_grpc_premap_memory_bytes=17179869184"
    recipe = cli.recipe(accelerator="v6e-4", libtpu="0.0.53.3", xla_flags={"add": [*defaults, unlisted]})
    [variant] = cli.json("check", recipe)["variants"]
    assert variant["defaults"]["flags"] == defaults
