/* The detail of a SAMPLE_DEOPT is its reason. An eager deopt is a check of the code's own that failed; a
 * lazy one has this prefix, and means that the code was thrown away while it waited for a call to return. */
#pragma once

#define DEOPT_LAZY_PREFIX "lazy: "
