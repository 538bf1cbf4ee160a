/* Keeps a static program from loading the name-service modules of the host that it runs on.
 *
 * Static glibc obeys the host's nsswitch.conf. A module named there, such as myhostname, was built
 * for the host's glibc and not for ours, and loading it can kill the program with SIGFPE. The
 * services `files` and `dns` are part of glibc itself from version 2.34 on, so only they are used.
 *
 * The linker sends every call of getaddrinfo and getpwuid_r here, whichever library makes it. A
 * program that looks nothing up runs none of this. */

#include <netdb.h>
#include <nss.h>
#include <pthread.h>
#include <pwd.h>

#if !__GLIBC_PREREQ(2, 34)
#warning "With a glibc before 2.34, host names resolve only on systems that have the same glibc."
#endif

extern __typeof__(getaddrinfo) __real_getaddrinfo;
extern __typeof__(getpwuid_r) __real_getpwuid_r;

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void use_built_in_services(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("passwd", "files");
}

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found) {
    pthread_once(&once, use_built_in_services);
    return __real_getaddrinfo(host, service, hints, found);
}

/* Rust asks this for the home folder when HOME is not set. */
int __wrap_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size,
                      struct passwd **found) {
    pthread_once(&once, use_built_in_services);
    return __real_getpwuid_r(uid, entry, buffer, size, found);
}
