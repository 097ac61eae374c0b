import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** java Foreign ROUNDS: calls the C library's qsort, which calls back. */
public class Foreign {
    static final int COUNT = 64;
    static volatile int sink;

    static int compare(MemorySegment left, MemorySegment right) {
        int x = sink;
        for (long turns = 2_000; turns > 0; turns -= 1 + (x & 1))
            x += 1_000_003 / ((x & 1023) + 1) + 1;
        sink = x;
        return Long.compare(left.address(), right.address());
    }

    static void sort(MethodHandle qsort, MemorySegment array, MemorySegment compare) throws Throwable {
        qsort.invokeExact(array, (long) COUNT, 1L, compare);
    }

    public static void main(String[] arguments) throws Throwable {
        Linker linker = Linker.nativeLinker();
        ValueLayout pointer = ValueLayout.ADDRESS, size = ValueLayout.JAVA_LONG;
        MethodHandle qsort = linker.downcallHandle(linker.defaultLookup().find("qsort").orElseThrow(),
                                                   FunctionDescriptor.ofVoid(pointer, size, size, pointer));
        FunctionDescriptor order = FunctionDescriptor.of(ValueLayout.JAVA_INT, pointer, pointer);
        MethodHandle compare = MethodHandles.lookup().findStatic(Foreign.class, "compare", order.toMethodType());
        MemorySegment stub = linker.upcallStub(compare, order, Arena.global());
        MemorySegment array = Arena.global().allocate(COUNT);
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--)
            sort(qsort, array, stub);
    }
}
