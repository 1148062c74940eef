// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loaded into the portable archive's memprof, and into no other program. It gives memprof the
 * user's environment, and points three libraries at the archive's data. Environment variables are
 * the usual way to do that, but the programs that memprof launches would inherit them.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <locale.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "core/packaging/portable/handover.h"

/* Two of the functions that are wrapped. Their libraries' headers would only add opaque types. */
#pragma GCC visibility push(default)
void *newterm(const char *type, FILE *output, FILE *input);
void *pango_cairo_font_map_get_default(void);
#pragma GCC visibility pop

static char folder[PATH_MAX];

static void __attribute__((constructor)) start(void)
{
	Dl_info self;

	environ = (char **)getauxval(AT_USER_ENVIRONMENT);
	dladdr(folder, &self);
	snprintf(folder, sizeof(folder), "%s", self.dli_fname);
	dirname(folder);
	/* These services are part of libc. The host's nsswitch.conf may name only modules. */
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("initgroups", "files");
	__nss_configure_lookup("hosts", "files dns");
}

/*
 * Sets @name to a folder of the archive, until the caller puts the result back into environ. The
 * new list is kept, since another thread may still be reading it.
 */
static char **override_variable(const char *name, const char *subfolder)
{
	static char entry[PATH_MAX + 64], **extended;
	char **original = environ, **list;
	size_t nr = 0;

	while (original[nr])
		nr++;
	list = reallocarray(extended, nr + 2, sizeof(*list));
	if (!list)
		return original;
	snprintf(entry, sizeof(entry), "%s=%s/%s", name, folder, subfolder);
	list[0] = entry;
	memcpy(list + 1, original, (nr + 1) * sizeof(*list));
	environ = extended = list;
	return original;
}

static const char *user_locale(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++) {
		const char *value = getenv(variables[i]);

		if (value && *value)
			return value;
	}
	return "C";
}

/* The host's locale files belong to its own libc. memprof needs to know only UTF-8 from ASCII. */
__attribute__((visibility("default"))) char *setlocale(int category, const char *locale)
{
	char *(*real)(int, const char *) = dlsym(RTLD_NEXT, "setlocale");
	char **original, *result;

	if (!locale || *locale)
		return real(category, locale);
	locale = user_locale();
	if ((category != LC_CTYPE && category != LC_ALL) ||
	    (!strcasestr(locale, "UTF-8") && !strcasestr(locale, "UTF8")))
		return real(category, "C");
	original = override_variable("LOCPATH", "locale");
	result = real(LC_CTYPE, "C.utf8");
	environ = original;
	return result;
}

/* The host's description of the terminal comes first, and the archive's is the fallback. */
void *newterm(const char *type, FILE *output, FILE *input)
{
	void *(*real)(const char *, FILE *, FILE *) = dlsym(RTLD_NEXT, "newterm");
	void *screen = real(type, output, input);

	if (!screen) {
		char **original = override_variable("TERMINFO", "terminfo");

		screen = real(type, output, input);
		environ = original;
	}
	return screen;
}

/* A configuration with no folders reads none of the host's files, and writes no cache. */
static void use_own_fonts(void *pango)
{
	static const char *const styles[] = { "Regular", "Bold" };
	void *(*create)(void) = dlsym(pango, "FcConfigCreate");
	int (*add_file)(void *, const char *) = dlsym(pango, "FcConfigAppFontAddFile");
	int (*set_current)(void *) = dlsym(pango, "FcConfigSetCurrent");
	void *config = create();
	char path[PATH_MAX + 64];

	if (!config)
		return;
	for (size_t i = 0; i < sizeof(styles) / sizeof(*styles); i++) {
		snprintf(path, sizeof(path), "%s/fonts/LiberationSans-%s.ttf", folder, styles[i]);
		add_file(config, path);
	}
	set_current(config);
}

/* Only figures.so loads Pango, and not globally, so RTLD_NEXT would not find the function. */
void *pango_cairo_font_map_get_default(void)
{
	static void *(*real)(void);

	if (!real) {
		void *pango = dlopen("libpangocairo-1.0.so.0", RTLD_LAZY | RTLD_NOLOAD);

		if (!getenv("FONTCONFIG_FILE"))
			use_own_fonts(pango);
		real = dlsym(pango, "pango_cairo_font_map_get_default");
	}
	return real();
}
