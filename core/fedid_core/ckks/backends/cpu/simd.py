"""A small embedded language for SIMD machine code, built on llvmlite. It is independent of the cryptography.

A function decorated with `@jit_compile` runs once, when it is defined. Its arithmetic on `IrValue`s computes
nothing, but appends instructions to a function that LLVM compiles for this processor. Python's loops, lists
and classes therefore cost nothing at run time. Only `emit_loop`, `emit_while` and `emit_if` emit branches.

A vector of eight elements occupies one register with AVX-512, and two with AVX2. A longer vector occupies
several, whose instructions are interleaved, which hides the latency of each.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar, Union

import numpy as np
from llvmlite import binding, ir
from numpy.typing import NDArray

VECTOR_WIDTH = 8
"""The default number of elements in a vector."""

CACHE_LINE_WORDS = 16

binding.initialize_native_target()
binding.initialize_native_asmprinter()
_CPU_FEATURES = binding.get_host_cpu_features()
VECTOR_REGISTER_COUNT = 32 if _CPU_FEATURES.get("avx512f") else 8
"""The number of vectors of VECTOR_WIDTH elements that fit in the registers."""

FLOAT, LONG, WORD = ir.DoubleType(), ir.IntType(64), ir.IntType(32)

Operand = Union["IrValue", int, float]
_PointerT = TypeVar("_PointerT", bound="Pointer")

_builder: ContextVar[Any] = ContextVar("builder")


def _get_element_type(ir_type: Any) -> Any:
    return getattr(ir_type, "element", ir_type)


def _coerce_operands(*operands: Operand) -> list[Any]:
    """Convert `operands` to LLVM values of one type. If any is a vector, scalars are broadcast."""
    operand_types = [operand.llvm_value.type for operand in operands if isinstance(operand, IrValue)] or [
        LONG
    ]
    common_type = max(operand_types, key=lambda ir_type: isinstance(ir_type, ir.VectorType))
    values = (
        operand if isinstance(operand, IrValue) else IrValue(_get_element_type(common_type)(operand))
        for operand in operands
    )
    return [
        (
            value if value.llvm_value.type == common_type else value.broadcast_scalar(common_type.count)
        ).llvm_value
        for value in values
    ]


def _define_operator(
    integer_instruction: str, float_instruction: str = ""
) -> Callable[["IrValue", Operand], "IrValue"]:
    def emit_operation(left: "IrValue", right: Operand) -> "IrValue":
        name = float_instruction if _get_element_type(left.llvm_value.type) == FLOAT else integer_instruction
        return IrValue(getattr(_builder.get(), name)(*_coerce_operands(left, right)))

    return emit_operation


class IrValue:
    """A scalar or a vector in the compiled function. Integers are unsigned, and wrap around."""

    def __init__(self, llvm_value: Any) -> None:
        self.llvm_value = llvm_value

    __add__ = __radd__ = _define_operator("add", "fadd")
    __mul__ = __rmul__ = _define_operator("mul", "fmul")
    __sub__, __truediv__ = _define_operator("sub", "fsub"), _define_operator("", "fdiv")
    __and__, __or__ = _define_operator("and_"), _define_operator("or_")
    __lshift__, __rshift__ = _define_operator("shl"), _define_operator("lshr")

    def __neg__(self) -> "IrValue":
        return IrValue(_builder.get().fneg(self.llvm_value))

    def __lt__(self, other: Operand) -> "IrValue":
        builder = _builder.get()
        compare = (
            builder.fcmp_ordered
            if _get_element_type(self.llvm_value.type) == FLOAT
            else builder.icmp_unsigned
        )
        return IrValue(compare("<", *_coerce_operands(self, other)))

    def __gt__(self, other: Operand) -> "IrValue":
        return IrValue(_coerce_operands(self, other)[1]) < self

    def is_equal(self, other: Operand) -> "IrValue":
        return IrValue(_builder.get().icmp_unsigned("==", *_coerce_operands(self, other)))

    def _get_matching_type(self, element_type: Any) -> Any:
        value_type = self.llvm_value.type
        return (
            ir.VectorType(element_type, value_type.count)
            if isinstance(value_type, ir.VectorType)
            else element_type
        )

    def to_type(self, element_type: Any, *, signed: bool = False) -> "IrValue":
        """Convert integers to floats, or to integers of another width."""
        name = {FLOAT: "sitofp" if signed else "uitofp", LONG: "zext", WORD: "trunc"}[element_type]
        return IrValue(getattr(_builder.get(), name)(self.llvm_value, self._get_matching_type(element_type)))

    def bitcast_elements(self, element_type: Any) -> "IrValue":
        return IrValue(_builder.get().bitcast(self.llvm_value, self._get_matching_type(element_type)))

    def broadcast_scalar(self, width: int) -> "IrValue":
        empty = IrValue(ir.VectorType(self.llvm_value.type, 1)(ir.Undefined))
        return emit_shuffle(
            IrValue(_builder.get().insert_element(empty.llvm_value, self.llvm_value, WORD(0))),
            empty,
            [0] * width,
        )

    def split_vector(self) -> list["IrValue"]:
        """Split a long vector into vectors of VECTOR_WIDTH elements."""
        return [
            emit_shuffle(self, self, range(start, start + VECTOR_WIDTH))
            for start in range(0, self.llvm_value.type.count, VECTOR_WIDTH)
        ]

    def permute_elements(self, indices: "IrValue") -> "IrValue":
        """Return the vector whose element i is this vector's element `indices[i]`."""
        builder, result = _builder.get(), self.llvm_value
        for i in map(WORD, range(VECTOR_WIDTH)):
            element = builder.extract_element(self.llvm_value, builder.extract_element(indices.llvm_value, i))
            result = builder.insert_element(result, element, i)
        return IrValue(result)


def _emit_intrinsic(name: str, return_type: Any, operands: Sequence[Any]) -> IrValue:
    builder, signature = _builder.get(), ir.FunctionType(return_type, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return IrValue(builder.call(function, operands))


def make_constant(element_type: Any, value: float) -> IrValue:
    return IrValue(element_type(value))


def emit_fma(a: Operand, b: Operand, c: Operand) -> IrValue:
    """Emit a * b + c, rounded once. At least one operand must be a vector."""
    operands = _coerce_operands(a, b, c)
    return _emit_intrinsic(f"llvm.fma.v{operands[0].type.count}f64", operands[0].type, operands)


def emit_select(condition: IrValue, if_true: Operand, if_false: Operand) -> IrValue:
    return IrValue(_builder.get().select(condition.llvm_value, *_coerce_operands(if_true, if_false)))


def emit_conditional_subtract(x: IrValue, bound: IrValue) -> IrValue:
    """Subtract `bound` from the elements of `x` that are >= bound. Requires x < 2 * bound <= 2^64."""
    difference = x - bound
    if _CPU_FEATURES.get("avx512f"):
        return emit_select(
            difference < x, difference, x
        )  # This is one instruction, a minimum, which AVX2 lacks.
    return emit_select(
        IrValue(_builder.get().icmp_signed("<", *_coerce_operands(difference, 0))), x, difference
    )


def emit_shuffle(first: IrValue, second: IrValue, indices: Sequence[int]) -> IrValue:
    """Select the elements at `indices` from the concatenation of `first` and `second`."""
    order = ir.VectorType(WORD, len(indices))(list(indices))
    return IrValue(_builder.get().shuffle_vector(first.llvm_value, second.llvm_value, order))


def _allocate_stack_slot(ir_type: Any) -> Any:
    builder = _builder.get()
    with builder.goto_entry_block():
        pointer = builder.alloca(ir_type)
    pointer.align = 64
    return pointer


class Pointer:
    """A typed address. Indices are not checked, so the caller of a compiled function must check shapes."""

    element_type: ClassVar[Any]
    dtype: ClassVar[type]

    def __init__(self, address: Operand) -> None:
        self.address = IrValue(*_coerce_operands(address))

    @classmethod
    def from_array(cls: type[_PointerT], table: NDArray[Any]) -> _PointerT:
        """The address is compiled in, so `table` must live as long as the process."""
        return cls(get_array_address(table, cls.dtype))

    @classmethod
    def allocate_scratch(cls: type[_PointerT], length: int) -> _PointerT:
        return cls(
            IrValue(
                _builder.get().ptrtoint(_allocate_stack_slot(ir.ArrayType(cls.element_type, length)), LONG)
            )
        )

    def add_offset(self: _PointerT, element_count: Operand) -> _PointerT:
        return type(self)(self.address + element_count * np.dtype(self.dtype).itemsize)

    def _get_element_pointer(self, index: Operand) -> Any:
        builder = _builder.get()
        start = builder.inttoptr(self.address.llvm_value, ir.PointerType())
        return builder.gep(start, _coerce_operands(index), source_etype=self.element_type)

    def __getitem__(self, index: Operand) -> IrValue:
        return IrValue(_builder.get().load(self._get_element_pointer(index), typ=self.element_type))

    def load_vector(self, index: Operand, width: int = VECTOR_WIDTH) -> IrValue:
        """Load `width` consecutive elements, starting at `index`."""
        return IrValue(
            _builder.get().load(
                self._get_element_pointer(index), align=4, typ=ir.VectorType(self.element_type, width)
            )
        )

    def store_vector(self, index: Operand, values: IrValue) -> None:
        _builder.get().store(values.llvm_value, self._get_element_pointer(index), align=4)

    def prefetch_line(self, index: Operand) -> None:
        """Prefetch the cache line that holds element `index` into the L1 cache."""
        _emit_intrinsic(
            "llvm.prefetch.p0", ir.VoidType(), [self._get_element_pointer(index), *map(WORD, (0, 3, 1))]
        )


class WordPointer(Pointer):
    element_type, dtype = WORD, np.uint32


class LongPointer(Pointer):
    element_type, dtype = LONG, np.int64

    def load_atomic_value(self, index: int) -> IrValue:
        """Unlike an atomic addition, polling this leaves the cache line shared between cores."""
        return IrValue(
            _builder.get().load_atomic(self._get_element_pointer(index), "seq_cst", 8, typ=self.element_type)
        )

    def add_atomic_value(self, index: int, amount: Operand) -> IrValue:
        """Add atomically, and return the previous value. All signaling between threads uses this."""
        return IrValue(
            _builder.get().atomic_rmw(
                "add", self._get_element_pointer(index), *_coerce_operands(amount), "seq_cst"
            )
        )


class FloatPointer(Pointer):
    element_type, dtype = FLOAT, np.float64


class IrVariables:
    """Mutable values, which can change between iterations of a loop. They are compiled to registers."""

    def __init__(self, initial_values: Sequence[IrValue]) -> None:
        self._stack_slots = [_allocate_stack_slot(value.llvm_value.type) for value in initial_values]
        self.store_values(initial_values)

    def load_values(self) -> list[IrValue]:
        return [IrValue(_builder.get().load(stack_slot)) for stack_slot in self._stack_slots]

    def store_values(self, values: Sequence[IrValue]) -> None:
        for stack_slot, value in zip(self._stack_slots, values, strict=True):
            _builder.get().store(value.llvm_value, stack_slot)


def emit_while(condition: Callable[[], IrValue]) -> Iterator[None]:
    """Emit a `while` loop. The body of a `for` over this is emitted once, as the body of that loop."""
    builder = _builder.get()
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().llvm_value, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)


def emit_loop(stop: Operand, step: int = 1, start: Operand = 0) -> Iterator[IrValue]:
    """Emit a loop over range(start, stop, step), and yield its counter."""
    counter = IrVariables([IrValue(*_coerce_operands(start))])
    for _ in emit_while(lambda: counter.load_values()[0] < stop):
        (index,) = counter.load_values()
        yield index
        counter.store_values([index + step])


def emit_call(address: Operand, *arguments: IrValue) -> None:
    builder, signature = _builder.get(), ir.FunctionType(ir.VoidType(), [LONG] * len(arguments))
    builder.call(
        builder.inttoptr(*_coerce_operands(address), ir.PointerType(signature)),
        [argument.llvm_value for argument in arguments],
    )


def emit_if(condition: IrValue) -> AbstractContextManager[None]:
    block: AbstractContextManager[None] = _builder.get().if_then(condition.llvm_value)
    return block


def get_array_address(array: NDArray[Any], dtype: type) -> int:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise ValueError(
            f"array must be C-contiguous with dtype {dtype.__name__}, "
            f"got dtype {array.dtype} and strides {array.strides}"
        )
    return array.ctypes.data


def _create_target_machine() -> Any:
    target = binding.Target.from_default_triple()
    return target.create_target_machine(binding.get_host_cpu_name(), _CPU_FEATURES.flatten(), jit=True)


class jit_compile:
    """Compile a function whose parameter is the address of an integer array. A call releases the GIL."""

    def __init__(self, function: Callable[[LongPointer], None]) -> None:
        module, name = ir.Module(), function.__name__
        ir_function = ir.Function(module, ir.FunctionType(ir.VoidType(), [LONG]), name)
        builder = ir.IRBuilder(ir_function.append_basic_block())
        _builder.set(builder)
        function(LongPointer(IrValue(ir_function.args[0])))
        builder.ret_void()

        machine, parsed_module = _create_target_machine(), binding.parse_assembly(str(module))
        parsed_module.verify()
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()  # This moves `IrVariables` into registers. Other passes gain nothing.
        passes.run(
            parsed_module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        )
        self._engine = binding.create_mcjit_compiler(parsed_module, machine)
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(name)
        self.native_function: Callable[[int], None] = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self.address)
