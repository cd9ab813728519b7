// /sh-config: shows and changes the settings in config.json.

import {
	DynamicBorder,
	type ExtensionCommandContext,
	ExtensionInputComponent,
	getSettingsListTheme,
} from "@earendil-works/pi-coding-agent";
import { type AutocompleteItem, Container, type SettingItem, SettingsList, Text } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { findWriterModel } from "../extension/session.ts";
import { filterCompletions, selectChoice } from "../extension/ui/dialogs.ts";
import { updateProjectSetting, updateSetting } from "../settings/config-file.ts";
import { findProjectEntry, getSettingsPath, type ProjectSettings, type Settings } from "../settings/settings.ts";
import { findTemplate, listTemplates } from "../templates/loader.ts";
import { stripControlCharacters } from "../utils/text.ts";

interface SettingDefinition {
	readonly key: string;
	readonly description: string;
	readonly value: string | number | boolean | undefined;
	/** The allowed values. If undefined, the user enters free text. */
	readonly choices?: readonly string[];
	/** Converts user input to the value to store. May throw on invalid input. */
	readonly parse: (text: string) => string | number | boolean;
}

/** The input that removes a setting, and the text shown for a setting without a value. */
const UNSET_KEYWORD = "none";

const formatSettingValue = ({ value }: SettingDefinition): string => String(value ?? UNSET_KEYWORD);

function createBooleanSetting(key: string, value: boolean, description: string): SettingDefinition {
	const parse = (text: string): boolean | string =>
		/^(true|on|yes)$/i.test(text) ? true : /^(false|off|no)$/i.test(text) ? false : text;
	return { key, value, description, choices: ["false", "true"], parse };
}

/** Returns the definitions of the global settings and this project's settings, with their current values. */
function listSettings(host: Host, settings: Settings): SettingDefinition[] {
	const { cwd } = host.session.ctx;
	const projectSettings = findProjectEntry(settings, cwd);
	const createTemplateChoices = (projectDirectory?: string): Pick<SettingDefinition, "choices" | "parse"> => {
		const files = listTemplates(host.session.dataDirectory, projectDirectory);
		return {
			choices: [...files.map(({ name }) => name), ...(projectDirectory ? [UNSET_KEYWORD] : [])],
			parse: (name) => findTemplate(name, files).name,
		};
	};
	return [
		{
			key: "template",
			value: settings.template,
			description: "What /sh uses without a flag",
			...createTemplateChoices(),
		},
		{
			key: "compaction",
			value: settings.compaction,
			description: "Who writes the summary when Pi compacts automatically",
			choices: ["dossier", "pi"],
			parse: (text) => text.toLowerCase(),
		},
		createBooleanSetting(
			"auto.enabled",
			settings.auto.enabled,
			"Hand off automatically when context usage reaches auto.percent",
		),
		{
			key: "auto.percent",
			value: settings.auto.percent,
			description: "Context usage, in percent, that triggers an automatic handoff or the /sh suggestion: 1 to 99",
			parse: (text) => Number(text.replace(/\s*%$/, "")) || text,
		},
		{
			key: "auto.tokens",
			value: settings.auto.tokens,
			description: `The same threshold in tokens, which applies if it is lower, or ${UNSET_KEYWORD}`,
			parse: (text) => Number(text.replace(/(?<=\d)[,_ ](?=\d{3})/g, "").replace(/k$/i, "e3")) || text,
		},
		createBooleanSetting(
			"ahead",
			settings.ahead,
			"Above auto.percent, write the notes in the background so that /sh does not wait for them",
		),
		{
			key: "writerModel",
			value: settings.writerModel,
			description: `A cheaper model for the notes: provider/model-id, or ${UNSET_KEYWORD}`,
			parse: (name) => {
				const { provider, id } = findWriterModel(host.session.ctx, name);
				return `${provider}/${id}`;
			},
		},
		createBooleanSetting("debug", settings.debug, "Log phases and timings to debug.log"),
		{
			key: "project.template",
			value: projectSettings?.template,
			description: "The template for this project",
			...createTemplateChoices(cwd),
		},
		{
			key: "project.teamRemote",
			value: projectSettings?.teamRemote,
			description: `The git remote that this project's handoffs are sent to, or ${UNSET_KEYWORD}`,
			parse: (text) => text,
		},
		{
			key: "project.webhookUrl",
			value: projectSettings?.webhookUrl,
			description: `Where your actions on team handoffs are posted (pi-handoff webhook prints the secret), or ${UNSET_KEYWORD}`,
			parse: (text) => text,
		},
	];
}

/** Parses `text`, writes the value to config.json and reloads the settings. */
async function applySetting(host: Host, { key, parse }: SettingDefinition, text: string): Promise<void> {
	const value = text.toLowerCase() === UNSET_KEYWORD ? undefined : parse(text);
	const [section, name] = key.split(".");
	if (section === "project")
		updateProjectSetting(
			host.session.dataDirectory,
			host.settings.current,
			host.session.ctx.cwd,
			name as keyof ProjectSettings,
			value as string | undefined,
		);
	else updateSetting(getSettingsPath(host.session.dataDirectory), key.split("."), value);
	await host.settings.load();
}

const formatDialogTitle = (setting: SettingDefinition): string =>
	`${setting.key}, now ${formatSettingValue(setting)}\n${setting.description}`;

/** Shows Pi's settings list in the terminal. A setting without `choices` opens a text input as its submenu. */
function showSettingsPanel(host: Host, ctx: ExtensionCommandContext, settings: SettingDefinition[]): Promise<void> {
	return ctx.ui.custom<void>((tui, theme, _keys, done) => {
		const items = settings.map((setting): SettingItem => {
			const item = {
				id: setting.key,
				label: setting.key,
				description: setting.description,
				currentValue: formatSettingValue(setting),
			};
			if (setting.choices) return { ...item, values: [...setting.choices] };
			return {
				...item,
				submenu: (value, close) => {
					const title = formatDialogTitle({ ...setting, value });
					const submit = (text: string): void => close(text.trim() || undefined);
					return Object.assign(new ExtensionInputComponent(title, undefined, submit, close), { focused: true });
				},
			};
		});
		const onChange = async (key: string, text: string): Promise<void> => {
			const setting = settings.find((candidate) => candidate.key === key);
			if (setting) await host.session.runAndReportErrors(() => applySetting(host, setting, text));
			// Show the stored values, because the input may have been rejected or normalized.
			for (const savedSetting of listSettings(host, host.settings.current))
				list.updateValue(savedSetting.key, formatSettingValue(savedSetting));
			tui.requestRender();
		};
		const list = new SettingsList(items, items.length, getSettingsListTheme(), onChange, done);
		const panel = new Container();
		const border = new DynamicBorder((line) => theme.fg("border", line));
		panel.addChild(border);
		panel.addChild(new Text(theme.fg("accent", theme.bold("Handoff settings")), 1, 1));
		panel.addChild(list);
		panel.addChild(border);
		return Object.assign(panel, { handleInput: (data: string) => list.handleInput(data) });
	});
}

/** Outside the terminal UI, prints the settings and offers to change one of them. */
async function showSettingsDialog(
	host: Host,
	ctx: ExtensionCommandContext,
	settings: SettingDefinition[],
): Promise<void> {
	const lines = settings.map((setting) => `${setting.key}: ${formatSettingValue(setting)}`);
	host.session.notifyUser([`Settings in ${getSettingsPath(host.session.dataDirectory)}:`, ...lines].join("\n"));
	const setting = settings[lines.indexOf((await selectChoice(ctx.ui, "Change which setting?", lines)) ?? "")];
	if (!setting) return;
	const title = formatDialogTitle(setting);
	const text = await (setting.choices
		? selectChoice(ctx.ui, title, [...setting.choices])
		: ctx.ui.input(stripControlCharacters(title)));
	if (text?.trim()) await applySetting(host, setting, text.trim());
}

/** Runs `/sh-config [KEY [VALUE]]`. KEY is case-insensitive, and "project." and ".enabled" are optional. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	if (!args)
		return (ctx.mode === "tui" ? showSettingsPanel : showSettingsDialog)(
			host,
			ctx,
			listSettings(host, await host.settings.load()),
		);
	const [, key = "", text] = /^([^\s=]*)[\s=]*(.*)$/s.exec(args) ?? [];
	const loadSetting = async (): Promise<SettingDefinition> => {
		const settings = listSettings(host, await host.settings.load());
		const setting = settings.find((candidate) =>
			[key, `project.${key}`, `${key}.enabled`].some((name) => name.toLowerCase() === candidate.key.toLowerCase()),
		);
		if (!setting)
			throw new Error(`Unknown setting "${key}". Known: ${settings.map((candidate) => candidate.key).join(", ")}.`);
		return setting;
	};
	if (text) await applySetting(host, await loadSetting(), text);
	const setting = await loadSetting();
	host.session.notifyUser(`${setting.key}: ${formatSettingValue(setting)}`);
}

export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	const settings = listSettings(host, host.settings.current);
	const [key, valuePrefix] = prefix.split(" ");
	if (valuePrefix === undefined)
		return filterCompletions(
			prefix,
			settings.map((setting) => [setting.key, setting.description]),
		);
	const choices = settings.find((setting) => setting.key === key)?.choices ?? [];
	return filterCompletions(
		valuePrefix,
		choices.map((choice) => [choice, ""]),
		`${key} `,
	);
}
