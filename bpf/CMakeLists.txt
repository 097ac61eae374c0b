find_program(BPF_CLANG clang REQUIRED)
# Ubuntu's /usr/sbin/bpftool is a wrapper that wants the tools of the running kernel; any version will do.
file(GLOB versioned_tools /usr/lib/linux-tools/* /usr/lib/linux-tools-*)
find_program(BPFTOOL bpftool HINTS ${versioned_tools} PATHS /usr/sbin REQUIRED)

set(object ${CMAKE_CURRENT_BINARY_DIR}/sampler.bpf.o)
set(skeleton ${CMAKE_CURRENT_BINARY_DIR}/sampler.skel.h)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)

add_custom_command(
  OUTPUT ${skeleton}
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Werror
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/sampler.bpf.c -o ${object}.full
  # Linking drops the DWARF and keeps the BTF.
  COMMAND ${BPFTOOL} gen object ${object} ${object}.full
  COMMAND ${BPFTOOL} gen skeleton ${object} name sampler_bpf > ${skeleton}
  DEPENDS sampler.bpf.c ${headers}
  COMMENT "Building the BPF program"
  VERBATIM)
add_custom_target(profd_bpf DEPENDS ${skeleton})
