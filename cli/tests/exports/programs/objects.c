// With NAME defined, a library of two functions. Otherwise a program that loads each library that its arguments
// name, if it is not linked with it, and calls the first once, the second twice, and so on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#define TRACED __attribute__((noinline, xray_always_instrument))

#ifdef NAME

#define PASTE(name, suffix) name##suffix
#define NAMED(name, suffix) PASTE(name, suffix)

TRACED static void NAMED(NAME, _inner)(void) {}

TRACED void NAME(void) { NAMED(NAME, _inner)(); }

#ifdef LOADS
__attribute__((constructor)) static void load_early(void) { dlopen(LOADS, RTLD_NOW); }
#endif

#else

#include <pthread.h>
#include <stdlib.h>

int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *options);
int __xray_patch(void);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);

static void *functions[32];

TRACED static void call(int number) { ((void (*)(void))functions[number])(); }

TRACED static void repeat(int number) {
  for (int count = 0; count < number; count++) call(number);
}

TRACED static void *program(void *end) {
  for (int number = 1; number < *(int *)end; number++) repeat(number);
  return NULL;
}

int main(int argc, char **argv) {
  for (int number = 1; number < argc; number++) {
    char file[64];
    snprintf(file, sizeof file, "lib%s.so", argv[number]);
    functions[number] = dlsym(dlopen(file, RTLD_NOW), argv[number]);
  }
  __xray_log_select_mode(getenv("MODE"));
  __xray_log_init_mode(getenv("MODE"), "func_duration_threshold_us=0");
  __xray_patch();
  // Basic mode writes a thread's records when it ends.
  pthread_t thread;
  pthread_create(&thread, NULL, program, &argc);
  pthread_join(thread, NULL);
  __xray_log_finalize();
  __xray_log_flushLog();
}

#endif
