// The native methods of Chains.java, as a library. As a program, it runs Chains on its first
// thread, which the java command never does: chains LIBJVM MODE SECONDS [OPTION]...
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>

__attribute__((noinline)) jint call_back(JNIEnv *env, jclass chains, jint value)
{
	static jmethodID from_c;
	if (!from_c)
		from_c = (*env)->GetStaticMethodID(env, chains, "fromC", "(I)I");
	return (*env)->CallStaticIntMethod(env, chains, from_c, value) + 1;
}

JNIEXPORT jint Java_Chains_throughC(JNIEnv *env, jclass chains, jint value)
{
	return call_back(env, chains, value) + 1;
}

JNIEXPORT void Java_Chains_mark(JNIEnv *env, jclass chains)
{
	raise(SIGURG);
}

int main(int argc, char **argv)
{
	JavaVMOption options[32];
	JavaVMInitArgs settings = {.version = JNI_VERSION_1_8, .options = options};
	for (int i = 4; i < argc && settings.nOptions < 32; i++)
		options[settings.nOptions++].optionString = argv[i];
	JavaVM *vm;
	JNIEnv *env;
	__typeof__(JNI_CreateJavaVM) *create =
		dlsym(dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL), "JNI_CreateJavaVM");
	if (!create || create(&vm, (void **)&env, &settings))
		return 1;
	jclass chains = (*env)->FindClass(env, "Chains");
	jobjectArray arguments =
		(*env)->NewObjectArray(env, 2, (*env)->FindClass(env, "java/lang/String"), NULL);
	for (int i = 0; i < 2; i++)
		(*env)->SetObjectArrayElement(env, arguments, i,
					      (*env)->NewStringUTF(env, argv[2 + i]));
	(*env)->CallStaticVoidMethod(
		env, chains,
		(*env)->GetStaticMethodID(env, chains, "main", "([Ljava/lang/String;)V"),
		arguments);
	return (*env)->ExceptionCheck(env);
}
