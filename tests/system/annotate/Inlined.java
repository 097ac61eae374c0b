/** Nearly all the time goes to one line of a method that the compiler inlines. */
public class Inlined {
    static int divisor = 1009, result;

    static int scramble(int value) {
        int by = divisor;
        return (((value * 3 + 1) % by * 5 + 2) % by * 7 + 3) % by; // HOT
    }

    static int work(int value) {
        for (int i = 0; i < 1000; i++)
            value = scramble(value); // CALL
        return value;
    }

    public static void main(String[] arguments) {
        for (int calls = 0; ; calls++) {
            result = work(result);
            if (calls == 30000)
                System.out.println("ready");
        }
    }
}
