# SPDX-License-Identifier: GPL-2.0-only

# Lazy binding would run the dynamic linker inside malloc().
heap_FLAGS := -Wl,-z,now
