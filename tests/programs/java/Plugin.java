import java.util.function.IntUnaryOperator;

// Chains loads this again and again. Its last call takes a branch that compiled code has left out.
public class Plugin implements IntUnaryOperator {
	static int work_N(int value) {
		int result = Chains.spin(value);
		for (int i = 0; i < 300; i++)
			result = result * 31 + i;
		return value == 0 ? 0 : result;
	}

	public int applyAsInt(int value) { return work_N(value) + 1; }
}
