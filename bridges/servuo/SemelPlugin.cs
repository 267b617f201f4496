using System;
using Semel.Link;
using Server;
using Server.Commands;

namespace Semel.Shard
{
    /// <summary>Joins semel's bridge to ServUO. Everything runs on the game's own thread.</summary>
    public static class SemelPlugin
    {
        private static readonly TimeSpan Tick = TimeSpan.FromMilliseconds(50);
        // Few enough keys for the conformance test to fill the store.
        private const int ConformanceKeys = 100;

        /// <summary>ServUO calls this before it loads the world.</summary>
        public static void Configure()
        {
            var settings = new PluginSettings();
            var options = new BridgeOptions
            {
                Port = settings.Port,
                Conformance = settings.Conformance,
                Log = ShardLog.Say,
            };
            if (settings.Conformance)
                options.KeyCapacity = ConformanceKeys;
            var bridge = new Bridge(options);
            var commands = new ShardCommands(bridge) { Writes = settings.Writes };
            BossKills.ReportTo(bridge);

            EventSink.ServerStarted += () =>
            {
                CommandSystem.Register(
                    "SemelWrites", AccessLevel.Administrator, typed => Switch(commands, typed));
                // The game's timers run in its main loop, and so never during a world save.
                Timer.DelayCall(Tick, Tick, bridge.Poll);
                ShardLog.Say($"boot {bridge.BootId}, with writes {OnOrOff(commands)}");
            };
        }

        private static void Switch(ShardCommands commands, CommandEventArgs typed)
        {
            var word = typed.ArgString.Trim().ToLowerInvariant();
            if (word == "on" || word == "off")
            {
                commands.Writes = word == "on";
                ShardLog.Audit($"writes {word}", typed.Mobile.RawName);
            }
            else if (word != "")
            {
                typed.Mobile.SendMessage("Usage: SemelWrites [on|off]");
            }
            typed.Mobile.SendMessage($"Writes by semel are {OnOrOff(commands)}.");
        }

        private static string OnOrOff(ShardCommands commands) => commands.Writes ? "on" : "off";
    }
}
