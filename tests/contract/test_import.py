"""Every kind, through `recon import`."""

from support.contract import all_examples, merged, write_manifest


def test_what_is_imported_is_adopted_with_a_change_of_marks_alone(aws, consul, recon, tmp_path):
    examples = [example for example in all_examples() if not example.offline_only]
    for provider in sorted({example.kind.provider.name for example in examples}):
        chosen = [example for example in examples if example.kind.provider.name == provider]
        manifest = write_manifest(tmp_path, merged([*each.given, each.emulated()] for each in chosen))
        recon("update", "-f", manifest, "--yes").expect(0)
        imported = tmp_path / f"{provider}.yaml"
        aws.wire.clear()
        consul.wire.clear()

        result = recon("import", "--deployment=shop", "--out", imported, *["--consul"] * (provider == "consul"))

        assert "cannot say it" not in result.expect(0).err
        assert aws.wire.writes == consul.wire.writes == []
        changes = recon("update", "-f", imported, "--adopt", "--yes", "--format=json").expect(0).json["changes"]
        beyond_marks = [each for each in changes if [field["field"] for field in each["fields"]] != ["mark"]]
        assert beyond_marks == []
        recon("diff", "-f", imported).expect(0)
