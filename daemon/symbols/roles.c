#include "daemon/symbols/roles.h"

#include "proto/frame.h"

#include <fnmatch.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Builtins that carry out the language's own operations. What a program calls by name stays visible. */
static const char *const v8_machinery[] = {
    /* Bytecode handlers, and the ways into and out of functions. */
    "*Handler", "Interpreter*", "Baseline*", "*Baseline", "*_Baseline*", "*Trampoline*", "Maglev*",
    "JSEntry*", "JSConstruct*", "JSBuiltinsConstructStub", "JSRunMicrotasksEntry", "Construct*", "CEntry*",
    "DirectCEntry", "AdaptorWithBuiltinExitFrame*", "ArgumentsAdaptor*", "Call", "Call_*", "CallFunction*",
    "CallBoundFunction", "CallWrappedFunction", "CallProxy", "CallVarargs", "CallForwardVarargs", "CallWith*",
    "CallApi*", "CallIterator*", "HandleApi*", "CompileLazy*", "Deoptimization*", "NotifyDeoptimized",
    "ContinueTo*", "*DeoptContinuation", "Start*OptimizeJob", "Optimize*Eager", "MarkLazyDeoptimized",
    "FunctionLogNext*", "JSToWasm*", "WasmToJs*", "GenericJSToWasm*",
    /* Inline caches and property access. */
    "*IC", "*IC_*", "*IC[A-Z][a-z]*", "LoadWithReceiver*", "ElementsTransitionAndStore*", "GetProperty*",
    "SetProperty*", "HasProperty", "DeleteProperty", "*CreateDataProperty", "Lookup*", "ForIn*",
    "GetIterator*", "FindNonDefaultConstructor*",
    /* Allocation and write barriers. */
    "RecordWrite*", "EphemeronKeyBarrier*", "IndirectPointerBarrier*", "Allocate*", "FastNew*",
    "New*Elements", "GrowFast*", "CopyFast*", "CreateShallow*", "CreateEmpty*", "Create*Boilerplate*",
    "CreateRegExpLiteral", "CreateIterResultObject", "CreateGeneratorObject",
    /* Operators and implicit conversions. */
    "*_WithFeedback", "Add", "Add_*", "Subtract", "Multiply", "Divide", "Modulus", "Exponentiate", "Negate",
    "Increment", "Decrement", "Bitwise*", "Shift*", "Equal", "StrictEqual", "LessThan*", "GreaterThan*",
    "InstanceOf", "OrdinaryHasInstance", "Typeof", "To[A-Z]*", "NonNumberTo*", "*ToPrimitive_*", "DoubleToI",
    NULL};

static const char *const v8_collector[] = {"Heap::*Collect*",
                                           "Heap::Scavenge*",
                                           "Heap::M*Mark*",
                                           "Heap::MarkCompact*",
                                           "Heap::GarbageCollection*",
                                           "*Scaveng*",
                                           "MarkCompactCollector*",
                                           "MinorMark*",
                                           "*Marking[A-Z:]*",
                                           "Sweeper*",
                                           "*Evacuat*",
                                           "ArrayBufferSweeper*",
                                           "PointersUpdatingJob*",
                                           "RememberedSetUpdatingItem*",
                                           "GCTracer*",
                                           NULL};

static const char *const other_collectors[] = {
    /* HotSpot */
    "G1[A-Z]*::*", "PSScavenge::*", "PSPromotion*", "PSParallelCompact::*", "PSCardTable::*", "ZDriver*::*",
    "ZMark*::*", "ZRelocate*::*", "ZWorkers::*", "ZTask::*", "Shenandoah*", "DefNewGeneration::*",
    "TenuredGeneration::*", "GenCollectedHeap::*", "SerialHeap::*", "SerialFullGC::*", "GenMarkSweep::*",
    "MarkSweep::*", "ParallelScavengeHeap::*", "ParCompactionManager::*", "ReferenceProcessor::*",
    "ConcurrentGCThread::*", "GangWorker::*", "VM_G1*", "VM_GC_*", "VM_GenCollect*", "VM_ParallelGC*",
    "VM_Serial*",
    /* CPython, and Ruby, whose collector's functions start alike */
    "gc_collect*", "_PyGC_Collect*", "PyGC_Collect", "_Py_RunGC", "deduce_unreachable", "move_unreachable",
    "visit_reachable", "visit_decref", "gc_mark*", "gc_sweep*", "gc_start",
    /* .NET, Erlang, PHP, Go */
    "WKS::gc_heap::*", "SVR::gc_heap::*", "erts_garbage_collect*", "zend_gc_collect_cycles",
    "runtime.gcBgMarkWorker*", "runtime.gcDrain*", "runtime.gcAssistAlloc*", "runtime.bgsweep", NULL};

static bool matches_any(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if ((**patterns == '*' || **patterns == *name) && fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

uint8_t role_of_v8_builtin(const char *name)
{
    return !strstr(name, "Prototype") && !g_str_has_prefix(name, "RegExp") && matches_any(name, v8_machinery)
               ? FRAME_VM
               : 0;
}

uint8_t role_of_function(const char *name)
{
    static const char builtin[] = "Builtins_", v8[] = "v8::internal::";
    if (g_str_has_prefix(name, builtin))
        return role_of_v8_builtin(name + strlen(builtin));
    if (g_str_has_prefix(name, v8))
        return matches_any(name + strlen(v8), v8_collector) ? FRAME_GC : 0;
    return matches_any(name, other_collectors) ? FRAME_GC : 0;
}
