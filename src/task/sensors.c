#include "task/sensors.h"

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "report/text.h"

static const double sample_interval_us = 2e5;

static double number_after(const char *path, const char *key) {
    const lm_short_text value = lm_line_after(path, key);
    char *end;
    const double number = strtod(value.text, &end);
    return end == value.text ? NAN : number;
}

/* Those in the affinity mask, whatever the quota. */
static int processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

/* The caller frees the list with globfree. */
static glob_t find_files(const char *pattern) {
    char path[PATH_MAX];
    glob_t found = {0};
    snprintf(path, sizeof path, "%s/class/%s", lm_text_or(getenv("LAMINA_SYSFS"), "/sys"), pattern);
    if (glob(path, 0, NULL, &found) != 0)
        found.gl_pathc = 0;
    return found;
}

static double largest_reading(const char *pattern) {
    glob_t found = find_files(pattern);
    double largest = NAN;
    for (size_t i = 0; i < found.gl_pathc; i++)
        largest = fmax(largest, number_after(found.gl_pathv[i], ""));
    globfree(&found);
    return largest;
}

static lm_short_text attribute(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return lm_line_after(path, "");
}

/* RAPL's packages, whose counters wrap. Its other zones are parts of them, or the whole platform. */
static void read_energy(lm_sensors *sensors) {
    glob_t zones = find_files("powercap/intel-rapl:[0-9]");
    for (size_t i = 0; i < zones.gl_pathc && i < LM_MAX_ENERGY_COUNTERS; i++) {
        const lm_short_text reading = attribute(zones.gl_pathv[i], "energy_uj");
        if (!*reading.text || !lm_starts_with(attribute(zones.gl_pathv[i], "name").text, "package"))
            continue;
        const double now = strtod(reading.text, NULL);
        double used = now - sensors->counter_uj[i];
        if (used < 0)
            used += strtod(attribute(zones.gl_pathv[i], "max_energy_range_uj").text, NULL);
        sensors->energy_uj = lm_known_sum(sensors->energy_uj, used);
        sensors->counter_uj[i] = now;
    }
    globfree(&zones);
}

static void read_sensors(lm_sensors *sensors) {
    read_energy(sensors);
    const double millidegrees =
        fmax(largest_reading("thermal/thermal_zone*/temp"), largest_reading("hwmon/hwmon*/temp*_input"));
    sensors->hottest_c = fmax(sensors->hottest_c, millidegrees / 1e3);
    /* A board's rails overlap, and the largest is its supply. */
    const double microwatts =
        fmax(largest_reading("hwmon/hwmon*/power*_input"), largest_reading("hwmon/hwmon*/power*_average"));
    if (microwatts > 0) {
        sensors->power_sum_w += microwatts / 1e6;
        sensors->power_samples++;
    }
    sensors->sampled_us = lm_now_us();
}

static double process_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec * 1e-3;
}

void lm_sensors_start(lm_sensors *sensors) {
    *sensors = (lm_sensors){.energy_uj = NAN, .hottest_c = NAN};
    for (int i = 0; i < LM_MAX_ENERGY_COUNTERS; i++)
        sensors->counter_uj[i] = NAN;
    read_sensors(sensors);
    sensors->start_us = lm_now_us();
    sensors->start_cpu_us = process_cpu_us();
}

void lm_sensors_sample(lm_sensors *sensors) {
    if (lm_now_us() - sensors->sampled_us >= sample_interval_us)
        read_sensors(sensors);
}

void lm_sensors_stop(lm_sensors *sensors, double runs, lm_report *report) {
    const double cpu_us = process_cpu_us() - sensors->start_cpu_us, elapsed_us = lm_now_us() - sensors->start_us;
    read_sensors(sensors);
    report->cpu_load = fmin(100, 100 * cpu_us / elapsed_us / processor_count());
    report->temperature_c = sensors->hottest_c;
    if (sensors->energy_uj > 0)
        report->power_w = sensors->energy_uj / elapsed_us;
    else if (sensors->power_samples)
        report->power_w = sensors->power_sum_w / sensors->power_samples;
    report->energy_j = report->power_w * elapsed_us / 1e6 / runs;
    report->peak_memory_bytes = 1024 * number_after("/proc/self/status", "VmHWM");
    report->ram_bytes = 1024 * number_after("/proc/meminfo", "MemTotal");
}
