/* Each rank says where it runs. Then the job waits until another has started too, so that the two overlap. */
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    char host[256], line[256], cpus[256] = "", name[64];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gethostname(host, sizeof host);
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "Cpus_allowed_list: %255s", cpus);
    printf("rank %d on %s has CPU %s\n", rank, host, cpus);

    snprintf(name, sizeof name, "started-%s", getenv("SLURM_JOB_ID"));
    fclose(fopen(name, "w"));
    glob_t started;
    for (int tries = 0; tries < 600 && (glob("started-*", 0, NULL, &started) || started.gl_pathc < 2); tries++) usleep(50000);
    return MPI_Finalize();
}
