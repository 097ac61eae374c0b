import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.ZipFile;
import javax.tools.ToolProvider;

/**
 * Javac SIZE LIMIT: javac compiles part of the JDK's own sources, again and again.
 * LIMIT is a number of rounds, or seconds with an "s". Prints the rounds done.
 */
public class Javac {
    private static final int FILES_PER_SIZE = 100;

    public static void main(String[] arguments) throws Exception {
        List<String> command = new ArrayList<>(
            List.of("--patch-module", "java.base=java.base", "-d", "classes", "-nowarn", "-Xlint:none", "-proc:none"));
        try (ZipFile sources = new ZipFile(new File(System.getProperty("java.home"), "lib/src.zip"))) {
            var entries = sources.stream().filter(entry -> entry.getName().matches("java.base/java/(util|time|text|io|n).*java"));
            for (var entry : entries.limit((long) FILES_PER_SIZE * Integer.parseInt(arguments[0])).toList()) {
                Path file = Path.of(entry.getName());
                Files.createDirectories(file.getParent());
                Files.write(file, sources.getInputStream(entry).readAllBytes());
                command.add(file.toString());
            }
        }
        String limit = arguments[1];
        long amount = Long.parseLong(limit.replace("s", "")), start = System.nanoTime();
        int rounds = 0;
        for (; (limit.endsWith("s") ? (System.nanoTime() - start) / 1e9 : rounds) < amount; rounds++) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, command.toArray(String[]::new)) != 0) {
                System.exit(1);
            }
        }
        System.out.println(rounds);
    }
}
