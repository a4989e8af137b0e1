/* What a compiled module asks of a card. */
#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "backend/gpu/schedule/schedule.h"
#include "kernels/shared/members.h"
#include "mock.h"

/* A kernel's .nv.info section is a list of records, each with a format, an attribute and a size. */
enum { SIZED_FORMAT = 4, MOST_THREADS = 0x05, BLOCKS_IN_CLUSTER = 0x3d };
enum { RESERVED_SHARED = 1024 }; /* from sm_90 on it is in the section, but not in the card's limit */

static const Elf64_Ehdr *as_cubin(const char *image) {
    return strncmp(image, ELFMAG, SELFMAG) == 0 ? (const Elf64_Ehdr *)image : NULL;
}

static const Elf64_Shdr *find_section(const char *image, const char *prefix, const char *kernel) {
    const Elf64_Ehdr *header = as_cubin(image);
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    char name[256];
    snprintf(name, sizeof name, "%s%s", prefix, kernel);
    for (int i = 0; i < header->e_shnum; i++)
        if (strcmp(image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name, name) == 0)
            return &sections[i];
    return NULL;
}

size_t mock_image_bytes(const char *image) {
    const Elf64_Ehdr *header = as_cubin(image);
    return header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : strlen(image) + 1;
}

mock_target mock_target_of(const char *image) {
    const Elf64_Ehdr *header = as_cubin(image);
    if (header)
        return (mock_target){header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff, false};
    mock_target target = {.is_ptx = strncmp(image, "compute_", 8) == 0};
    sscanf(image, "%*[a-z]_%d", &target.architecture);
    return target;
}

static int attribute_of(const char *image, const Elf64_Shdr *info, int attribute, int otherwise) {
    const unsigned char *at = (const unsigned char *)image + info->sh_offset, *end = at + info->sh_size;
    for (; at < end; at += 4 + (at[0] == SIZED_FORMAT ? at[2] | at[3] << 8 : 0))
        if (at[0] == SIZED_FORMAT && at[1] == attribute)
            return at[4] | at[5] << 8;
    return otherwise;
}

bool mock_needs_of(const char *image, const char *kernel, mock_needs *needs) {
    if (!as_cubin(image)) { /* so take the most that the schedules allow for */
        const char *cluster = strstr(image, "#define GT_CLUSTER ");
        bool is_population = strcmp(kernel, "gt_members_kernel") == 0;
        *needs = (mock_needs){is_population ? GT_MEMBER_STATIC_BYTES : GT_STATIC_SHARED, 1024, 1};
        if (cluster && strcmp(kernel, "gt_fused_kernel") == 0)
            sscanf(cluster, "#define GT_CLUSTER %d", &needs->cluster);
        needs->cluster = GT_MAX(needs->cluster, 1);
        return true;
    }
    const Elf64_Shdr *info = find_section(image, ".nv.info.", kernel),
                     *shared = find_section(image, ".nv.shared.", kernel);
    if (!info)
        return false;
    int reserved = mock_target_of(image).architecture >= 90 ? RESERVED_SHARED : 0;
    *needs = (mock_needs){shared ? GT_MAX((int)shared->sh_size - reserved, 0) : 0,
                          attribute_of(image, info, MOST_THREADS, 1024),
                          attribute_of(image, info, BLOCKS_IN_CLUSTER, 1)};
    return true;
}
