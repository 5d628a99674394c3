"""Number the distinct chunks of UTF-8 text between white space, without making a string of each."""

import numpy as np

from topictrail.models.compiling import kernel

_SPACE = 32
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def number_chunks(content: np.ndarray, ends: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each chunk's number; where each text's chunks end; and the distinct ones, each followed by a space.

    Each text must end in a space. The `seed` changes no result: it keeps texts from being written to collide.
    """
    most = len(content) // 2
    numbers, chunk_ends = np.empty(most, np.int32), np.empty(len(ends), np.int64)
    spelled, starts = np.empty(len(content), np.uint8), np.zeros(most + 1, np.uint32)
    hashes, table = np.empty(most, np.uint32), _table(np.empty(0, np.uint32))
    count = distinct = place = 0
    for text in range(len(ends)):
        while place < ends[text]:
            # Each chunk is spelled out as if it were new, and stays only if it is.
            start, length, mixed = np.int64(starts[distinct]), 0, np.uint64(seed)
            while content[np.uint64(place + length)] > _SPACE:
                byte = spelled[np.uint64(start + length)] = content[np.uint64(place + length)]
                mixed = (mixed ^ (mixed >> np.uint64(29)) ^ np.uint64(byte)) * _MIXER
                length += 1
            place += length + 1
            if length == 0:
                continue
            spelled[start + length], hashes[distinct] = _SPACE, mixed >> np.uint64(32)
            slot = np.int64(hashes[distinct]) & (len(table) - 1)
            while table[slot] >= 0:
                other, same = np.int64(starts[np.uint32(table[slot])]), 0
                while same <= length and spelled[np.uint64(other + same)] == spelled[np.uint64(start + same)]:
                    same += 1
                if same > length:
                    break
                slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot], starts[distinct + 1] = distinct, start + length + 1
                distinct += 1
            numbers[count] = table[slot]
            count += 1
            if 3 * distinct > len(table):
                table = _table(hashes[:distinct])
        chunk_ends[text] = count
    return numbers[:count], chunk_ends, spelled[: starts[distinct]]


@kernel
def _table(hashes: np.ndarray) -> np.ndarray:
    """Numbers by hash, with room for as many again; -1 where there is none."""
    size = 4096
    while size < 5 * len(hashes):
        size *= 2
    table = np.empty(size, np.int32)
    for slot in range(size):
        table[slot] = -1
    for number in range(len(hashes)):
        slot = hashes[number] & (size - 1)
        while table[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        table[slot] = number
    return table
