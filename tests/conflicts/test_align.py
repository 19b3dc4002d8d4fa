from hypothesis import given
from hypothesis import strategies as st

from teamtree.conflicts.align import align, carry

texts = st.lists(st.sampled_from([f"{letter}\n".encode() for letter in "aaabbcdefghij"]), max_size=20)


@given(texts, texts)
def test_blocks_cover_both_texts_and_carry_each_kept_line_to_itself(old, new):
    blocks = align(b"".join(old), b"".join(new))
    assert [line for block in blocks for line in range(*block.old)] == list(range(len(old)))
    assert [line for block in blocks for line in range(*block.new)] == list(range(len(new)))
    for line in (line for block in blocks if block.same for line in range(*block.old)):
        assert new[slice(*carry(blocks, (line, line + 1)))] == [old[line]]
