/* Flightline's marks, counters and frames, for C99 and C++11.
 *
 * Link the executable with `$(flightline link-args)`. Without that, the program still links and these calls do
 * nothing, so a library can use them whoever loads it.
 *
 * None of them allocates or changes errno, and a signal handler may call them. Text ends at its first zero
 * byte. A null pointer is empty text, and a byte that is not UTF-8 is recorded as an escape such as \xff.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef FLIGHTLINE_H
#define FLIGHTLINE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A frame that has begun. Its fields are private. It may be handed to another thread, which then ends it. */
typedef struct flightline_frame {
    uint64_t is_open_;
    uint64_t state_[31];
} flightline_frame;

/* The runtime's side. Call the inline functions below instead. */
#define FLIGHTLINE_RUNTIME_ __attribute__((weak, visibility("default"), nothrow))
FLIGHTLINE_RUNTIME_ int flightline_runtime_is_enabled(void);
FLIGHTLINE_RUNTIME_ void flightline_runtime_mark(const char *text);
FLIGHTLINE_RUNTIME_ void flightline_runtime_counter(const char *name, int64_t value);
FLIGHTLINE_RUNTIME_ void flightline_runtime_counter_double(const char *name, double value);
FLIGHTLINE_RUNTIME_ void flightline_runtime_frame_begin(flightline_frame *frame, const char *name);
FLIGHTLINE_RUNTIME_ void flightline_runtime_frame_end(flightline_frame *frame);
#undef FLIGHTLINE_RUNTIME_

/* Inlined even without optimisation, so that they never have sleds of their own. */
#define FLIGHTLINE_INLINE_ __attribute__((always_inline, unused)) inline

/* Whether recording is on: 1 or 0. */
static FLIGHTLINE_INLINE_ int flightline_is_enabled(void) {
    return flightline_runtime_is_enabled && flightline_runtime_is_enabled();
}

/* Records an instant on this thread's timeline. Text past 1,024 bytes is cut and flagged. */
static FLIGHTLINE_INLINE_ void flightline_mark(const char *text) {
    if (flightline_runtime_mark) flightline_runtime_mark(text);
}

/* Records a sample of the counter `name`. A name past 128 bytes is cut. */
static FLIGHTLINE_INLINE_ void flightline_counter(const char *name, int64_t value) {
    if (flightline_runtime_counter) flightline_runtime_counter(name, value);
}

static FLIGHTLINE_INLINE_ void flightline_counter_double(const char *name, double value) {
    if (flightline_runtime_counter_double) flightline_runtime_counter_double(name, value);
}

/* Begins a frame. `frame` need not be initialised, and `name` is copied. Frames may overlap. */
static FLIGHTLINE_INLINE_ void flightline_frame_begin(flightline_frame *frame, const char *name) {
    if (!frame) return;
    frame->is_open_ = 0;
    if (flightline_runtime_frame_begin) flightline_runtime_frame_begin(frame, name);
}

/* Ends a frame. It does nothing to one that has ended, or that is all zeros. */
static FLIGHTLINE_INLINE_ void flightline_frame_end(flightline_frame *frame) {
    if (frame && frame->is_open_ && flightline_runtime_frame_end) flightline_runtime_frame_end(frame);
}

#ifdef __cplusplus
}

namespace flightline {

/* A frame that ends with its scope: `flightline::Frame frame("render");` */
class Frame {
public:
    FLIGHTLINE_INLINE_ explicit Frame(const char *name) noexcept { flightline_frame_begin(&frame_, name); }
    FLIGHTLINE_INLINE_ ~Frame() { flightline_frame_end(&frame_); }
    Frame(const Frame &) = delete;
    Frame &operator=(const Frame &) = delete;

private:
    flightline_frame frame_;
};

}
#endif

#undef FLIGHTLINE_INLINE_

#endif
