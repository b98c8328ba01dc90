from filterd.store.training_examples import RetainedExample


def build_example(identity, row_format="2/hashes", source="/junk", arrival=1):
    return RetainedExample(identity, row_format, source, arrival, 0.5, False, b"\0\xff")


def test_examples_are_read_by_format_and_source_in_order_of_arrival(store):
    newer, older = build_example("a", arrival=2**33), build_example("b")
    others = [build_example("a", "2/vector"), build_example("c", source="/other")]
    store.training_examples.write_examples([build_example("a", source="/replaced"), *others])
    store.training_examples.write_examples([newer, older])
    assert store.training_examples.read_examples("2/hashes", ["/junk", "/replaced"]) == [older, newer]


def test_pruning_spares_other_formats_of_the_same_feature_version(store):
    kept = [build_example("a"), build_example("b", "2/vector")]
    store.training_examples.write_examples([*kept, build_example("b"), build_example("a", "1/hashes")])
    store.training_examples.delete_examples_except("2/hashes", {"a"}, "2/")
    formats = ("1/hashes", "2/hashes", "2/vector")
    assert [each for name in formats for each in store.training_examples.read_examples(name, ["/junk"])] == kept
