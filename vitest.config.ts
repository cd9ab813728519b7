import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

// Generous, so that a test that starts processes does not fail on a loaded machine.
const timeouts = { testTimeout: 120_000, hookTimeout: 60_000 };

// A dossier dates the messages from earlier days, and fixtures begin up to ten hours in the past. The tests therefore
// run in the time zone in which it is now noon. A fixture at 11:30 UTC has the same date in all of these zones.
// The sign in an `Etc/GMT` name is the opposite of the UTC offset.
const hoursPastNoon = new Date().getUTCHours() - 12;
process.env.TZ = `Etc/GMT${hoursPastNoon < 0 ? "" : "+"}${hoursPastNoon}`;

export default defineConfig({
	test: {
		// One more than the cores, because the tests spend part of their time waiting for child processes.
		maxWorkers: Math.min(availableParallelism() + 1, 8),
		// No test mocks a module, so files can share a worker and its loaded modules.
		isolate: false,
		projects: [
			// Needs no Pi process, and few other processes.
			{
				test: {
					...timeouts,
					name: "unit",
					include: ["test/**/*.test.ts"],
					exclude: ["**/*.{pi,git,browser}.test.ts", "test/{install,real-agents}/**"],
				},
			},
			// Needs no Pi process, but hundreds of git or command line processes.
			{ test: { ...timeouts, name: "git", include: ["test/**/*.git.test.ts"] } },
			// Runs the real Pi against a scripted model.
			{
				test: {
					...timeouts,
					name: "pi",
					include: ["test/**/*.pi.test.ts"],
					globalSetup: "test/support/global-setup.ts",
				},
			},
			// Needs Chromium.
			{
				test: {
					...timeouts,
					name: "browser",
					include: ["test/**/*.browser.test.ts"],
					expect: { poll: { timeout: 60_000 } },
				},
			},
			// Needs the package registry.
			{ test: { ...timeouts, name: "install", include: ["test/install/*.test.ts"], testTimeout: 600_000 } },
			// Needs Claude Code, Codex and a network namespace.
			{ test: { ...timeouts, name: "agents", include: ["test/real-agents/*.test.ts"] } },
		],
	},
});
