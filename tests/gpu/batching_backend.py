"""A back end with the GPU's calling convention and the CPU's kernels.

Triton's interpreter is too slow for a whole circuit. This back end lets CI run the circuits as the GPU does:
on batches, and on arrays that are unusable until they are loaded and unreadable until they are stored.
"""

import numpy as np

from fedid_core.ckks.backends.cpu.backend import CpuBackend

CPU_BACKEND = CpuBackend()


class ArrayBatch:
    def __init__(self, elements):
        self.elements = list(elements)
        (self.shape,) = {element.shape for element in self.elements}

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, key):
        return ArrayBatch(element[key] for element in self.elements)


def select_element(value, index):
    if isinstance(value, list | tuple):
        return [select_element(item, index) for item in value]
    assert not isinstance(value, np.ndarray), "a kernel was given an array that was never loaded"
    return value.elements[index if len(value.elements) > 1 else 0] if isinstance(value, ArrayBatch) else value


def apply_to_each_element(kernel):
    def run_kernel(_self, *arguments):
        for index in range(len(arguments[-1].elements)):
            kernel(*select_element(arguments, index))

    return run_kernel


class BatchingBackend:
    max_batch_size, plaintext_cache_size = 2, 8
    combine_parts = apply_to_each_element(CPU_BACKEND.combine_parts)
    to_coefficients = apply_to_each_element(CPU_BACKEND.to_coefficients)
    from_coefficients = apply_to_each_element(CPU_BACKEND.from_coefficients)
    multiply_key = apply_to_each_element(CPU_BACKEND.multiply_key)

    def to_device(self, residues):
        return ArrayBatch([residues])

    def to_host(self, x):
        (residues,) = x.elements
        return residues

    def allocate_array(self, part_count, row_count, *operands):
        (batch_size,) = {len(operand.elements) for operand in operands} - {1} or {1}
        return ArrayBatch(CPU_BACKEND.allocate_array(part_count, row_count) for _ in range(batch_size))

    def load_repeated_words(self, runs):
        return self.to_device(CPU_BACKEND.load_repeated_words(runs))

    def concatenate_arrays(self, arrays):
        return ArrayBatch(element for array in arrays for element in array.elements)

    def split_batch(self, x):
        return list(map(self.to_device, x.elements))

    def cache_diagonals(self, diagonals):
        return diagonals

    def map_parallel(self, function, items):
        return list(map(function, items))

    def map_batched(self, create, process, items):
        arrays = list(map(create, items))
        result, bounds = (
            process(self.concatenate_arrays(arrays)),
            np.cumsum([0, *(len(x.elements) for x in arrays)]),
        )

        def select_range(value, start, end):
            if isinstance(value, list):
                return [select_range(item, start, end) for item in value]
            return ArrayBatch(value.elements[start:end])

        return [select_range(result, bounds[index], bounds[index + 1]) for index in range(len(arrays))]

    def sum_products(self, sums, outs):
        for pairs, out in zip(sums, outs, strict=True):
            for index, element in enumerate(out.elements):
                CPU_BACKEND.sum_products([select_element(pairs, index)], [element])

    def multiply_diagonals(self, products):
        by_product = (
            CPU_BACKEND.multiply_diagonals([([block], list(map(self.to_host, probe))) for block in blocks])
            for blocks, probe in products
        )
        return [list(map(ArrayBatch, zip(*by_block, strict=True))) for by_block in by_product]
