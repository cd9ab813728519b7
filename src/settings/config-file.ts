// Parses, validates and edits `config.json`. Errors name the line and column, and edits preserve the formatting.

import { existsSync, realpathSync } from "node:fs";
import {
	applyEdits,
	findNodeAtLocation,
	modify,
	type Node,
	type ParseError,
	parseTree,
	printParseErrorCode,
} from "jsonc-parser";
import { z } from "zod";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { readTextFile } from "../utils/fs.ts";
import { resolveRealPath } from "../utils/paths.ts";
import {
	DEFAULT_SETTINGS,
	findProjectEntry,
	getSettingsPath,
	type LoadedSettings,
	type ProjectSettings,
	type Settings,
} from "./settings.ts";

const MAX_CONFIG_BYTES = 1024 * 1024;

const createTextSchema = (errorMessage: string) => z.string(errorMessage).trim().min(1, errorMessage);
const templateNameSchema = createTextSchema("expected a template's name");
const booleanSchema = z.boolean("expected true or false");
const PERCENT_ERROR = "expected a number from 1 to 99";
const TOKENS_ERROR = "expected a whole number of at least 1000";
const COMPACTION_ERROR = 'expected "dossier" or "pi"';
const MODEL_ERROR = 'expected "provider/model-id"';

const autoSchema = z.object(
	{
		enabled: booleanSchema.default(DEFAULT_SETTINGS.auto.enabled),
		percent: z
			.number(PERCENT_ERROR)
			.min(1, PERCENT_ERROR)
			.max(99, PERCENT_ERROR)
			.default(DEFAULT_SETTINGS.auto.percent),
		tokens: z.int(TOKENS_ERROR).min(1000, TOKENS_ERROR).optional(),
	},
	'expected an object such as { "enabled": true, "percent": 70 }',
);
const projectSchema = z.object(
	{
		template: templateNameSchema.optional(),
		teamRemote: createTextSchema("expected a git URL or path").optional(),
		webhookUrl: z
			.url({ protocol: /^https?$/, error: "expected a URL that begins with https:// or http://" })
			.optional(),
	},
	"expected an object",
);
const configSchema = z.object(
	{
		template: templateNameSchema.default(DEFAULT_SETTINGS.template),
		compaction: createTextSchema(COMPACTION_ERROR)
			.toLowerCase()
			.pipe(z.enum(["dossier", "pi"], COMPACTION_ERROR))
			.default(DEFAULT_SETTINGS.compaction),
		auto: autoSchema.default(DEFAULT_SETTINGS.auto),
		ahead: booleanSchema.default(DEFAULT_SETTINGS.ahead),
		writerModel: createTextSchema(MODEL_ERROR)
			.regex(/^[^/]+\/./, MODEL_ERROR)
			.optional(),
		debug: booleanSchema.default(DEFAULT_SETTINGS.debug),
		projects: z
			.record(
				z.string().regex(/^([\\/~]|[A-Za-z]:)/),
				projectSchema,
				"expected an object whose keys are absolute paths",
			)
			.default({}),
	},
	"expected an object",
);

/** Returns the keys that are allowed in the object at `path`, or undefined if any key is allowed. */
function getKnownKeys(path: readonly string[]): string[] | undefined {
	if (path.length === 0) return Object.keys(configSchema.shape);
	if (path.length === 1 && path[0] === "auto") return Object.keys(autoSchema.shape);
	return path.length === 2 && path[0] === "projects" ? Object.keys(projectSchema.shape) : undefined;
}

/**
 * Parses and validates `source`. Known keys are case-insensitive, and `null` counts as unset. `getSourcePath` maps a
 * canonical key path to its spelling in `source`. Throws with the location in `file` if the content is invalid.
 */
function parseConfig(
	source: string,
	file: string,
): LoadedSettings & { getSourcePath(path: readonly string[]): string[] } {
	const formatLocation = (offset: number): string => {
		const precedingLines = source.slice(0, offset).split("\n");
		return `${file}:${precedingLines.length}:${(precedingLines.at(-1)?.length ?? 0) + 1}`;
	};
	const errors: ParseError[] = [];
	const root = parseTree(source, errors, { disallowComments: true, allowEmptyContent: true });
	if (errors[0]) {
		const problem = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
		throw new Error(`${formatLocation(errors[0].offset)}: not valid JSON: ${problem.toLowerCase()}.`);
	}

	const warnings: string[] = [];
	const sourceKeys = new Map<string, string>();
	const toValue = (node: Node, path: readonly string[]): unknown => {
		if (node.type !== "object") return node.type === "array" ? [] : node.value;
		const knownKeys = getKnownKeys(path);
		const members = (node.children ?? []).flatMap((member) => {
			const [name, value] = member.children as [Node, Node];
			const key = knownKeys
				? knownKeys.find((knownKey) => knownKey.toLowerCase() === name.value.toLowerCase())
				: name.value;
			if (key === undefined) {
				const unknownPath = [...path, name.value].join(".");
				warnings.push(
					`${formatLocation(name.offset)}: unknown key "${unknownPath}" is ignored. Valid keys: ${knownKeys?.join(", ")}.`,
				);
				return [];
			}
			const pathKey = JSON.stringify([...path, key]);
			if (sourceKeys.has(pathKey)) throw new Error(`${formatLocation(name.offset)}: "${key}" is set twice. Keep one.`);
			sourceKeys.set(pathKey, name.value);
			return value.type === "null" ? [] : [[key, toValue(value, [...path, key])]];
		});
		return Object.fromEntries(members);
	};
	const getSourcePath = (path: readonly string[]): string[] =>
		path.map((key, depth) => sourceKeys.get(JSON.stringify(path.slice(0, depth + 1))) ?? key);

	const result = configSchema.safeParse(root ? toValue(root, []) : {});
	if (result.success) return { settings: result.data, warnings, getSourcePath };
	const problems = result.error.issues.map((issue) => {
		const path = issue.path.map(String);
		const node = root && findNodeAtLocation(root, getSourcePath(path));
		const actual =
			node && issue.code !== "invalid_key"
				? source.slice(node.offset, node.offset + Math.min(node.length, 40))
				: path.at(-1);
		return `${formatLocation(node?.offset ?? 0)}: ${path.join(".") || "the file"}: ${issue.message}, found ${actual}.`;
	});
	throw new Error(problems.join("\n"), { cause: result.error });
}

/** Reads and validates the settings in `file`. Throws if it is unreadable or invalid. */
export function readConfigFile(file: string): LoadedSettings {
	return parseConfig(readTextFile(file, MAX_CONFIG_BYTES), file);
}

/**
 * Sets the value at `path`, or removes it if `value` is undefined, and preserves the rest of the file. Throws without
 * writing if the existing file or the new value is invalid.
 */
export function updateSetting(file: string, path: readonly string[], value: unknown): void {
	const exists = existsSync(file);
	const originalText = (exists ? readTextFile(file, MAX_CONFIG_BYTES).trimEnd() : "") || "{}";
	const sourcePath = parseConfig(originalText, file).getSourcePath(path);
	if (value === undefined && !findNodeAtLocation(parseTree(originalText) as Node, sourcePath)) return;
	const formattingOptions = { insertSpaces: !originalText.includes("\n\t"), tabSize: 2 };
	const updatedText = applyEdits(originalText, modify(originalText, sourcePath, value, { formattingOptions }));
	try {
		parseConfig(updatedText, file);
	} catch (error) {
		// Remove the location from the message, because it refers to text that is never written.
		throw new Error((error as Error).message.slice(file.length).replace(/^:\d+:\d+: /, ""), { cause: error });
	}
	// Write to the link's target, because the file may be a symbolic link into the user's dotfiles.
	writePrivateFile(exists ? realpathSync(file) : file, `${updatedText}\n`);
}

/** Sets the setting `name` for the project at `cwd`, or removes it if `value` is undefined. */
export function updateProjectSetting(
	dataDirectory: string,
	settings: Settings,
	cwd: string,
	name: keyof ProjectSettings,
	value: string | undefined,
): void {
	const nearestEntry = findProjectEntry(settings, cwd);
	const directory = resolveRealPath(cwd);
	if (nearestEntry?.directory === directory)
		updateSetting(getSettingsPath(dataDirectory), ["projects", nearestEntry.key, name], value);
	else {
		// Only the nearest entry applies, so the new entry copies the settings of the ancestor entry that it shadows.
		const entry = { ...(nearestEntry && settings.projects[nearestEntry.key]), [name]: value };
		updateSetting(getSettingsPath(dataDirectory), ["projects", directory], entry);
	}
}
