/* Transitional: process/worker.c is to include handler/effects.h. */
#include "handler/effects.h"
#define rq_session_install_hooks rq_effects_install_hooks
