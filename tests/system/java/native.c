/* The native half of Shapes.jni: it spends some time itself, then calls back into Java. */
#include <jni.h>

JNIEXPORT jint JNICALL Java_Shapes_intoNative(JNIEnv *env, jclass shapes, jint x);

static __attribute__((noinline)) jint native_burn(jint x)
{
    volatile unsigned value = x;
    for (int i = 0; i < 200000; i++)
        value = value * 3 + 1;
    return (jint)value;
}

JNIEXPORT jint JNICALL Java_Shapes_intoNative(JNIEnv *env, jclass shapes, jint x)
{
    jmethodID back = (*env)->GetStaticMethodID(env, shapes, "backInJava", "(I)I");
    return (*env)->CallStaticIntMethod(env, shapes, back, native_burn(x)) ^ 1;
}
