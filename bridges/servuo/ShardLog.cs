using System;
using System.IO;
using Semel.Link;
using Server;

namespace Semel.Shard
{
    /// <summary>The shard's console, and its own audit log, which needs no listener.</summary>
    internal static class ShardLog
    {
        public static void Say(string line) => Console.WriteLine("Semel: " + line);

        /// <summary>Appends a line of JSON, in which no text can pose as another line.</summary>
        public static void Audit(string command, string actor, JsonObject args = null)
        {
            var entry = new JsonObject
            {
                ["at"] = DateTime.UtcNow.ToString("o"),
                ["command"] = command,
                ["actor"] = actor,
                ["args"] = args,
            };
            var folder = Path.Combine(Core.BaseDirectory, "Logs", "Semel");
            try
            {
                Directory.CreateDirectory(folder);
                var line = JsonWriter.Write(entry, int.MaxValue) + Environment.NewLine;
                File.AppendAllText(Path.Combine(folder, "audit.log"), line);
            }
            catch (Exception error) // the command has happened, and must not be put in doubt
            {
                Say($"could not add {command} to the audit log: {error.Message}");
            }
        }
    }
}
