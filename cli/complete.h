/* `profctl --complete WORD...`, which the completion scripts of bash and zsh call. */
#pragma once

#include <stdio.h>

/* `words` follow the program's name, and the last is being typed. Prints what it may become, one a line, or
 * the line ":files" or ":command" for the shell to see to. */
void complete(char **words, FILE *out);
