// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <limits.h>
#include <poll.h>

#include "core/base/file.h"

int file_read_fd(struct buf *out, int fd)
{
	out->size = 0;
	while (buf_reserve(out, 4096)) {
		ssize_t size = read(fd, out->data + out->size, out->capacity - out->size - 1);

		if (size == 0)
			return 0;
		if (size > 0)
			out->size += size;
		else if (errno != EINTR && errno != EAGAIN) /* a BPF iterator pauses with EAGAIN */
			return -errno;
	}
	return -ENOMEM;
}

static int __attribute__((format(printf, 2, 0)))
read_path(struct buf *out, const char *path_format, va_list args)
{
	auto_close int fd = -1;
	char path[PATH_MAX];

	if (vsnprintf(path, sizeof(path), path_format, args) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : file_read_fd(out, fd);
}

int file_read(struct buf *out, const char *path_format, ...)
{
	va_list args;
	int err;

	va_start(args, path_format);
	err = read_path(out, path_format, args);
	va_end(args);
	return err;
}

long file_read_number(long otherwise, const char *path_format, ...)
{
	auto_buf struct buf text = {};
	va_list args;
	long number;
	char *end;
	int err;

	va_start(args, path_format);
	err = read_path(&text, path_format, args);
	va_end(args);
	if (err)
		return otherwise;
	number = strtol(buf_string(&text), &end, 10);
	return end == text.data ? otherwise : number;
}

int file_write_all(int fd, const void *data, size_t size)
{
	while (size) {
		ssize_t written = write(fd, data, size);

		if (written >= 0) {
			data = (const char *)data + written;
			size -= written;
		} else if (errno == EAGAIN) {
			/* PROGRAM shares our standard output, and may make it non-blocking. */
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -errno;
		}
	}
	return 0;
}
