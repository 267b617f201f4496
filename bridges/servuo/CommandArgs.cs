using System.Collections.Generic;
using System.Linq;
using Semel.Link;

namespace Semel.Shard
{
    /// <summary>Reads a command's arguments. One that is malformed refuses the command.</summary>
    internal static class CommandArgs
    {
        public const int LineChars = 500;

        public static string Id(this JsonObject args) => args.Text("id", Protocol.NameChars);

        public static string Text(this JsonObject args, string name, int mostChars)
        {
            var text = args.Get(name) as string;
            if (!Fits(text, mostChars))
                throw new Refusal($"{name} must be text of 1 to {mostChars} characters", 400);
            return text;
        }

        public static string[] Texts(this JsonObject args, string name, int most, int mostChars)
        {
            var items = args.Get(name) as List<object> ?? new List<object>();
            var texts = items.Select(item => item as string).ToArray();
            if (texts.Length == 0 || texts.Length > most || !texts.All(t => Fits(t, mostChars)))
                throw new Refusal(
                    $"{name} must be a list of 1 to {most} texts of 1 to {mostChars} characters",
                    400);
            return texts;
        }

        public static int Whole(this JsonObject args, string name, int least, int most)
        {
            var number = args.Get(name) as long?;
            if (number == null || number < least || number > most)
                throw new Refusal($"{name} must be a whole number from {least} to {most}", 400);
            return (int)number;
        }

        private static bool Fits(string text, int mostChars)
        {
            return !string.IsNullOrWhiteSpace(text) && Protocol.Characters(text) <= mostChars;
        }
    }
}
