/* Job "b" of three waits for a message from job "a", and on the error exits without closing its group. */
#include <slabwire.h>
#include <stdio.h>

int main(void) {
    slabwire_group *group;
    char byte;
    if (slabwire_group_open(&group, "run.toml", "b", "a, b, c", NULL, NULL, 100)) return 0;
    puts("open");
    fflush(stdout);
    return slabwire_recv(group, &byte, 1, SLABWIRE_UINT8, 0, 0, 100, NULL);
}
