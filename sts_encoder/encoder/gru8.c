/* The gated BiGRU with 8-bit products. Every build of it gives the same bits. */
#define EIGHT_BITS
#include "gru.h"
