// Starts and controls an interactive Pi in a dedicated tmux server.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PI_CLI, ROOT } from "./home.ts";

const SCREEN_TIMEOUT_MS = 30_000;
let terminalCount = 0;

/** Starts Pi, or else `command`, in a terminal of `columns` × `rows` cells. The caller must `close()` it. */
export function startTerminal(home, { extensions = [ROOT], args = [], columns = 120, rows = 60, command } = {}) {
	const socket = join(home.root, `tmux-${++terminalCount}`);
	const env = { ...home.env, COLORTERM: "truecolor" };
	const runTmux = (...tmuxArgs) => execFileSync("tmux", ["-u", "-S", socket, ...tmuxArgs], { env, encoding: "utf8" });
	const piCommand = [process.execPath, PI_CLI, ...extensions.flatMap((path) => ["-e", path]), ...args];
	const sizeArgs = ["-x", String(columns), "-y", String(rows)];
	// Pi shows a start-up warning unless extended keys are enabled.
	const extendedKeysCommand = ["set", "-s", "extended-keys", "on", ";"];
	const pid = runTmux(
		...extendedKeysCommand,
		"new-session",
		"-d",
		"-P",
		"-F",
		"#{pane_pid}",
		...sizeArgs,
		"-c",
		home.project,
		...(command ?? piCommand),
	);
	const terminal = {
		captureScreen: () => runTmux("capture-pane", "-p", "-J"),
		/** Returns the screen with its ANSI color sequences. */
		captureAnsiScreen: () => runTmux("capture-pane", "-p", "-e", "-N"),
		/** Polls the screen until it matches `pattern`, and resolves to its text. */
		async waitForScreen(pattern) {
			for (const deadline = Date.now() + SCREEN_TIMEOUT_MS; ; await sleep(25)) {
				const screen = terminal.captureScreen();
				if (pattern.test(screen)) return screen;
				if (Date.now() > deadline)
					throw new Error(`Timed out waiting for the screen to match ${pattern}:\n${screen.replace(/ +$/gm, "")}`);
			}
		},
		press: (...keys) => runTmux("send-keys", ...keys),
		/** Submits `line` as a bracketed paste, which does not open the autocomplete list. */
		submitInput(line) {
			runTmux("send-keys", "-l", `\x1b[200~${line}\x1b[201~`);
			terminal.press("Enter");
		},
		// After SIGHUP, Pi would still write to the home during its removal. The tmux server exits with its only pane.
		close: () => void process.kill(Number(pid), "SIGKILL"),
	};
	return terminal;
}
